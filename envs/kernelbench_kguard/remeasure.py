"""Choosing past submissions, and running them again."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelbench_kguard.executor import Executor
from kernelbench_kguard.problems import Problem, load_problems
from ledger.analytics.connection import Analytics
from ledger.audit.ids import resolve_one
from ledger.audit.lenses import find_run
from ledger.audit.records import Record
from ledger.errors import InputError
from ledger.events import SubmissionExtracted
from ledger.events.speedup import speedup_of
from ledger.importers.formats.kernelbench.files import problem_name
from ledger.store import Store
from modal_runner.gpus import GPUS

log = logging.getLogger("ledger")


@dataclass(frozen=True)
class Selection:
    ids: list[str]
    run: str | None
    never_ran: bool
    unknown: bool
    suspect: bool


@dataclass(frozen=True)
class Due(Record):
    rollout_id: str
    turn: int
    problem_name: str
    old_outcome: str | None
    old_speedup: float | None


@dataclass(frozen=True)
class Remeasured(Due):
    outcome: str
    speedup: float | None
    device: str | None


@dataclass(frozen=True)
class Chosen:
    submission: SubmissionExtracted
    problem: Problem
    gpu: str | None
    due: Due


def choose(store: Store, views: Analytics, selection: Selection, problems: str | None) -> list[Chosen]:
    """One submission for each original result: its cached copies follow it."""
    ids = [resolve_one(views, wanted, "rollout", "submission")[1] for wanted in selection.ids]
    rows = views.ask(
        (Path(__file__).with_name("queries") / "remeasure.sql").read_text(encoding="utf-8"),
        ids=ids,
        run=selection.run and find_run(store, selection.run),
        never_ran=selection.never_ran,
        unknown=selection.unknown,
        suspect=selection.suspect,
    )
    levels = sorted({row["level"] for row in rows if row["level"] and not row["reference_hash"]})
    supplied = load_problems(problems, levels) if problems else []
    by_name = {problem_name(p.level, p.number): p for p in supplied if p.level and p.number}
    chosen = []
    for row in rows:
        submission = store.get(SubmissionExtracted, row["submission_id"])
        assert submission
        if submission.reference:
            problem = Problem(row["problem_name"] or "unnamed", store.text(submission.reference))
        elif row["problem_name"] in by_name:
            problem = by_name[row["problem_name"]]
        else:
            continue
        gpu = row["gpu"] or next((name for name, gpu in GPUS.items() if gpu.device == row["device"]), None)
        due = Due(submission.rollout_id, submission.turn, problem.name, row["outcome"], row["speedup"])
        chosen.append(Chosen(submission, problem, gpu, due))
    if lacking := len(rows) - len(chosen):
        message = f"The ledger has no reference for {lacking} of the submissions. Name their problems with --problems."
        if not chosen:
            raise InputError(message)
        log.warning(message)
    if older := sum(row["timing"] == "outer_with_floor" for row in rows):
        log.warning("%d old speedups have the clock's floor left in, so the new ones will lie further from 1.", older)
    return chosen


def usual_gpu(chosen: list[Chosen]) -> str:
    gpus = {item.gpu for item in chosen}
    if len(gpus) > 1 or not (gpu := gpus.pop()):
        raise InputError("These submissions did not all run on one known GPU. Choose one with --gpu.")
    return gpu


async def measure(
    store: Store, executor: Executor, chosen: list[Chosen], progress: Callable[[int, int], None]
) -> list[Remeasured]:
    await asyncio.to_thread(executor.setup)
    done = 0

    async def one(item: Chosen) -> Remeasured:
        nonlocal done
        assert item.submission.code
        code = await asyncio.to_thread(store.text, item.submission.code)
        execution = await executor.remeasure(item.submission, code, item.problem)
        done += 1
        progress(done, len(chosen))
        speedup = speedup_of(execution.timing).median if execution.timing else None
        return Remeasured(**vars(item.due), outcome=execution.outcome, speedup=speedup, device=execution.device)

    return list(await asyncio.gather(*map(one, chosen)))
