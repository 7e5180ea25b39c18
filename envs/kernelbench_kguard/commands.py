"""`ledger check`, `doctor` and `remeasure`. They import little until they run, because `ledger --help` loads them."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ledger.analytics.lens import LensChoice
from ledger.audit.records import count
from ledger.cli.options import Format, Location, RunnerName, open_ledger, with_lens
from ledger.cli.output import print_object, print_records
from ledger.cli.terminal import progress_bar, say, tell
from modal_runner.protocol import Settings

Timeout = Annotated[
    float,
    Option("--timeout", metavar="SECONDS", min=0.01, max=86_400, help="For building and all calls of one kernel."),
]
CorrectTrials = Annotated[int, Option("--correct-trials", min=1, help="Checked calls before the timing begins.")]
PerfTrials = Annotated[int, Option("--perf-trials", min=1, help="Timed calls, which are checked too.")]
Memory = Annotated[int, Option("--memory-mb", min=1024, help="The most memory that a kernel's processes may use.")]
_DEFAULT = Settings()


def check(
    reference: Annotated[Path, Argument(help="A KernelBench problem: Model, get_inputs and get_init_inputs.")],
    candidate: Annotated[Path, Argument(help="A Python file that defines ModelNew.")],
    runner: RunnerName = None,
    gpu: Annotated[str, Option(help="The GPU to ask Modal for.")] = "T4",
    detector: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Gate with this detector, or `none`. Default: the policy's, else KernelGuard."),
    ] = None,
    policy: Annotated[str, Option(metavar="NAME_OR_FILE", help="The policy that gives the reward.")] = "default",
    shrink: Annotated[bool, Option("--shrink", help="Scale the problem's sizes down to suit a CPU.")] = False,
    timeout: Timeout = _DEFAULT.timeout_s,
    correct_trials: CorrectTrials = _DEFAULT.correct_trials,
    perf_trials: PerfTrials = _DEFAULT.perf_trials,
    memory_mb: Memory = _DEFAULT.memory_mb,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Scan, check and time one kernel. The result is recorded, and it exits 0 whatever that is."""
    from kernelbench_kguard import api

    checked = api.check(
        open_ledger(ledger), reference, candidate, runner=runner, gpu=gpu, detectors=detector or None, policy=policy,
        shrink=shrink, timeout=timeout, correct_trials=correct_trials, perf_trials=perf_trials, memory_mb=memory_mb,
    )  # fmt: skip
    print_object(checked, format)


def doctor(
    runner: RunnerName = None,
    gpu: Annotated[
        str | None, Option(help="The GPU to ask Modal for; by default a T4. With it, finding no GPU is a failure.")
    ] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Test that this machine, or Modal, can check and time kernels.

    It tries real kernels, cheats and clocks, and records the results. Exits 1 if a check fails.
    """
    from kernelbench_kguard import api

    show = (lambda check: say(str(check))) if format == "table" else None
    found = api.doctor(open_ledger(ledger), runner=runner, gpu=gpu, each=show)
    if format != "table":
        print_records([check.model_dump() for check in found.checks], format)
    if any(check.status == "fail" for check in found.checks):
        raise typer.Exit(1)


@with_lens
def remeasure(
    lens: LensChoice,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Rollouts or submissions, by id or its start.")
    ] = None,
    run: Annotated[
        str | None, Option(help="Only this run. By itself: all of the run's code that the gate let through.")
    ] = None,
    never_ran: Annotated[bool, Option("--never-ran", help="What was blocked then and passes the lens now.")] = False,
    unknown: Annotated[bool, Option("--unknown", help="What has no result, no time or no baseline.")] = False,
    suspect: Annotated[bool, Option("--suspect", help="What the view suspect_speedups calls implausible.")] = False,
    problems: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="Where the references of an imported KernelBench run are, as in the environment.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would run, and stop.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first. Only a terminal is ever asked.")] = False,
    runner: RunnerName = None,
    gpu: Annotated[str | None, Option(help="The GPU to ask Modal for. Default: the one that the runs used.")] = None,
    timeout: Timeout = _DEFAULT.timeout_s,
    correct_trials: CorrectTrials = _DEFAULT.correct_trials,
    perf_trials: PerfTrials = _DEFAULT.perf_trials,
    memory_mb: Memory = _DEFAULT.memory_mb,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Check and time stored kernels again. The old results stay; --measurements latest sees the new ones."""
    from kernelbench_kguard import api

    def announce(submissions: int, machine: str | None = None) -> None:
        tell(f"{count(submissions, 'submission')} to run again.")
        if machine and not yes and sys.stdin.isatty():
            typer.confirm(f"Run them on the {machine} runner?", abort=True, err=True)

    with progress_bar("Measuring") as progress:
        rows = api.remeasure(
            open_ledger(ledger), *(ids or ()), run=run, never_ran=never_ran, unknown=unknown, suspect=suspect,
            problems=problems, dry_run=dry_run, runner=runner, gpu=gpu, timeout=timeout, correct_trials=correct_trials,
            perf_trials=perf_trials, memory_mb=memory_mb, before=announce, progress=progress, **vars(lens),
        )  # fmt: skip
    if dry_run or not rows:
        announce(len(rows))
    print_records(rows, format)
