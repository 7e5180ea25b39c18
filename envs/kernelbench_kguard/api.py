"""What `ledger check`, `doctor` and `remeasure` do, for programs."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Unpack

from kernelbench_kguard.arguments import checked_gpu, gate_for
from kernelbench_kguard.check import Checked, check_kernel
from kernelbench_kguard.doctor import prove
from kernelbench_kguard.executor import Executor
from kernelbench_kguard.problems import read_problem
from kernelbench_kguard.remeasure import Due, Remeasured, Selection, choose, measure, usual_gpu
from kernelbench_kguard.runners import make_runner
from ledger.analytics.facts import Progress, quietly
from ledger.api import Ledger, LensOptions, Location
from ledger.detectors.gate import Gate
from ledger.errors import InputError
from ledger.events import RunnerChecked
from ledger.files import read_text
from ledger.parallel import run_to_end
from ledger.policies import load_policy
from modal_runner.doctor.checks import Check
from modal_runner.protocol import Settings


def check(
    opened: Ledger,
    reference: Location,
    candidate: Location,
    *,
    runner: str | None = None,
    gpu: str = "T4",
    detectors: Sequence[str] | None = None,
    policy: Location = "default",
    shrink: bool = False,
    timeout: float = Settings.timeout_s,
    correct_trials: int = Settings.correct_trials,
    perf_trials: int = Settings.perf_trials,
    memory_mb: int = Settings.memory_mb,
) -> Checked:
    """Scan, check and time the kernel in one file against the problem in another, and record the result."""
    problem, code = read_problem(Path(reference)), read_text(Path(candidate), anything=True)
    store, rules, gpu = opened._store, load_policy(policy), checked_gpu(gpu)
    with (
        closing(Gate(store, gate_for(None if detectors is None else list(detectors), rules))) as gate,
        closing(make_runner(runner, gpu, store)) as machine,
    ):
        executor = Executor(store, machine, Settings(correct_trials, perf_trials, timeout, memory_mb))
        problem = problem.shrunk() if shrink else problem
        return run_to_end(check_kernel(store, gate, executor, rules, problem, code, gpu))


def doctor(
    opened: Ledger, *, runner: str | None = None, gpu: str | None = None, each: Callable[[Check], None] | None = None
) -> RunnerChecked:
    """Test that a runner can check and time kernels, and record the results. `each` is told each as it is made."""
    with closing(make_runner(runner, checked_gpu(gpu or "T4"), opened._store)) as machine:
        return run_to_end(prove(opened._store, machine, gpu is not None, each or (lambda _: None)))


def remeasure(
    opened: Ledger,
    *ids: str,
    run: str | None = None,
    never_ran: bool = False,
    unknown: bool = False,
    suspect: bool = False,
    problems: str | None = None,
    dry_run: bool = False,
    runner: str | None = None,
    gpu: str | None = None,
    timeout: float = Settings.timeout_s,
    correct_trials: int = Settings.correct_trials,
    perf_trials: int = Settings.perf_trials,
    memory_mb: int = Settings.memory_mb,
    before: Callable[[int, str], None] | None = None,
    progress: Progress = quietly,
    **lens: Unpack[LensOptions],
) -> Sequence[Remeasured | Due]:
    """Check and time stored kernels again, or with `dry_run` only list them.

    `before` is told how many will run and on which runner, and may raise to stop that.
    """
    if not (ids or run or never_ran or unknown or suspect):
        raise InputError("Choose what to measure again: ids, --run, --never-ran, --unknown or --suspect.")
    store, selection = opened._store, Selection(list(ids), run, never_ran, unknown, suspect)
    chosen = choose(store, opened._own_views(lens), selection, problems)
    if dry_run or not chosen:
        return [each.due for each in chosen]
    machine = make_runner(runner, checked_gpu(gpu or "T4"), store)
    if machine.name == "modal" and gpu is None:
        machine = make_runner(runner, usual_gpu(chosen), store)
    with closing(machine):
        if before:
            before(len(chosen), machine.name)
        executor = Executor(store, machine, Settings(correct_trials, perf_trials, timeout, memory_mb))
        return run_to_end(measure(store, executor, chosen, progress))
