"""The doctor's checks, recorded in a ledger."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

from kernelbench_kguard.runners import runner_errors
from ledger.errors import LedgerError
from ledger.events import CheckResult, RunnerChecked
from ledger.events.record import new_id
from ledger.store import Store
from ledger.transcripts.secrets import scrub_text
from modal_runner.doctor.checks import Check, examine, tiny_check
from modal_runner.protocol import Runner


async def prove(store: Store, runner: Runner, needs_gpu: bool, show: Callable[[Check], None]) -> RunnerChecked:
    """Every check. Those that were made are recorded even if this is interrupted."""
    checks = []
    try:
        async for check in examine(runner, needs_gpu=needs_gpu):
            checks.append(_scrubbed(check))
            show(checks[-1])
    finally:
        recorded = _record(store, runner, "doctor", checks)
    return recorded


def require_working(store: Store, runner: Runner) -> None:
    """One tiny kernel, the whole way through the runner."""
    with runner_errors(), ThreadPoolExecutor(1) as thread:
        check = _scrubbed(thread.submit(asyncio.run, tiny_check(runner)).result())
    _record(store, runner, "preflight", [check])
    if check.status == "fail":
        raise LedgerError(
            f"The {runner.name} runner failed a kernel that is known to be right, so no model was called. "
            f"{check.detail} {check.fix} `ledger doctor` makes every check."
        )


def _scrubbed(check: Check) -> Check:
    return replace(check, detail=scrub_text(check.detail), fix=check.fix and scrub_text(check.fix))


def _record(
    store: Store, runner: Runner, purpose: Literal["doctor", "preflight"], checks: Sequence[Check]
) -> RunnerChecked:
    setup = next((check.setup for check in checks if check.setup), None)
    spent = [check.gpu_seconds for check in checks if check.gpu_seconds is not None]
    event = RunnerChecked(
        check_id=new_id(),
        purpose=purpose,
        runner=runner.name,
        device=setup.device if setup else None,
        versions=setup.versions if setup else None,
        checks=tuple(CheckResult(name=c.name, status=c.status, detail=c.detail, fix=c.fix) for c in checks),
        gpu_seconds=sum(spent) if spent else None,
    )
    store.append([event])
    return event
