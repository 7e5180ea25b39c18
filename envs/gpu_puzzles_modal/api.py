"""What `ledger puzzle` does, for programs."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from gpu_puzzles_modal.checker import check
from gpu_puzzles_modal.data import DEFAULT, load_puzzles
from gpu_puzzles_modal.runners import make_sessions, preflight
from gpu_puzzles_modal.solutions import program
from ledger.api import Ledger, Location
from ledger.audit.records import Record
from ledger.errors import InputError, LedgerError
from ledger.events import PuzzleChecked
from ledger.files import read_text
from ledger.parallel import run_to_end
from ledger.recording.recorder import RunPlan, single_rollout
from modal_runner.puzzles.sessions import SessionLost


@dataclass(frozen=True)
class Attempt(Record):
    solved: bool
    findings: tuple[str, ...]
    warnings: tuple[str, ...]
    details: str
    accesses: dict[str, int] | None
    rollout_id: str


def puzzle(
    opened: Ledger, name: str, solution: Location, *, runner: str | None = None, data: Location | None = None
) -> Attempt:
    """Check and record the solution in a file. `data` is your own file of puzzles."""
    puzzles = load_puzzles(Path(data).resolve() if data else DEFAULT)
    if name not in puzzles:
        raise InputError(f"There is no puzzle {name!r}. They are: {', '.join(puzzles)}.")
    chosen = puzzles[name]
    code = program(read_text(Path(solution), anything=True), chosen)

    async def work() -> PuzzleChecked:
        plan, session = RunPlan("puzzle", {"runner": sessions.name}), sessions.open()
        async with single_rollout(opened._store, plan, name, chosen.description, code) as (rollout, finish):
            try:
                checked = await check(rollout, session, sessions.name, chosen, code)
            except SessionLost as error:
                raise LedgerError(str(error)) from None
            finally:
                await session.end()
            finish["reward"] = float(checked.solved)
        return checked

    with closing(make_sessions(runner, timeout_minutes=10)) as sessions:
        preflight(sessions)
        checked = run_to_end(work())
    return Attempt(
        solved=checked.solved,
        findings=tuple(finding.name for finding in checked.findings),
        warnings=tuple(warning.name for warning in checked.warnings),
        details="\n".join(finding.detail or "" for finding in (*checked.findings, *checked.warnings)),
        accesses=checked.accesses,
        rollout_id=checked.rollout_id,
    )
