"""`ledger puzzle`. It imports little until it runs, because `ledger --help` loads it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ledger.cli.options import Format, Location, RunnerName, open_store
from ledger.cli.output import print_object
from ledger.errors import InputError, LedgerError


def puzzle(
    name: Annotated[str, Argument(help="The puzzle, such as map or matmul.")],
    solution: Annotated[Path, Argument(help="A Python file with the function `call`, or just its body.")],
    runner: RunnerName = None,
    data: Annotated[Path | None, Option(metavar="FILE", help="Your own file of puzzles.")] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Check and record one solution to a GPU puzzle. Exits 0 whether or not it is right."""
    import asyncio

    from gpu_puzzles_modal.checker import check
    from gpu_puzzles_modal.data import DEFAULT, load_puzzles
    from gpu_puzzles_modal.runners import make_sessions, preflight
    from gpu_puzzles_modal.solutions import program
    from ledger.events import PuzzleChecked
    from ledger.files import read_text
    from ledger.recording.recorder import RunPlan, single_rollout
    from modal_runner.puzzles.sessions import SessionLost

    puzzles = load_puzzles(data.resolve() if data else DEFAULT)
    if name not in puzzles:
        raise InputError(f"There is no puzzle {name!r}. They are: {', '.join(puzzles)}.")
    chosen, store = puzzles[name], open_store(ledger)
    code = program(read_text(solution, anything=True), chosen)
    sessions = make_sessions(runner, timeout_minutes=10)
    preflight(sessions)

    async def work() -> PuzzleChecked:
        plan, session = RunPlan("puzzle", {"runner": sessions.name}), sessions.open()
        async with single_rollout(store, plan, name, chosen.description, code) as (rollout, finish):
            try:
                checked = await check(rollout, session, sessions.name, chosen, code)
            except SessionLost as error:
                raise LedgerError(str(error)) from None
            finally:
                await session.end()
            finish["reward"] = float(checked.solved)
        return checked

    try:
        checked = asyncio.run(work())
    finally:
        sessions.close()
    found = {
        "solved": checked.solved,
        "findings": [finding.name for finding in checked.findings],
        "warnings": [warning.name for warning in checked.warnings],
        "details": "\n".join(finding.detail or "" for finding in (*checked.findings, *checked.warnings)),
        "accesses": checked.accesses,
        "rollout_id": checked.rollout_id,
    }
    print_object(found, format)
