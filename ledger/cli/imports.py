"""`ledger import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ledger.cli.options import Format, Location, open_ledger, queries
from ledger.cli.output import RowPrinter, print_records
from ledger.cli.terminal import progress_bar, tell

if TYPE_CHECKING:
    from ledger.jobs.watch import StepRates


@queries
def import_runs(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Saved runs, or folders that hold them.")],
    select: Annotated[
        str | None,
        Option(metavar="SQL", help="Read any table through this DuckDB query of `source`, which names our columns."),
    ] = None,
    into: Annotated[
        str | None,
        Option(metavar="RUN_ID", help="Put the rows in the run with this whole id, or in a new run of that id."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="KernelBench's baseline times. They apply on the same device only.")
    ] = None,
    parent: Annotated[
        str | None, Option(metavar="RUN", help="The run that this training run was resumed from.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Keep up with one training run as it grows.")] = False,
    detector: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Scan with this detector too, and print each training step's rates."),
    ] = None,
    policy: Annotated[str | None, Option(metavar="NAME_OR_FILE", help="Judge those steps under this policy.")] = None,
    fail_above: Annotated[
        float | None,
        Option(
            metavar="RATE",
            min=0,
            max=1,
            help="Exit 1 at a step whose share of hacks is above this, or if none is examined.",
        ),
    ] = None,
    stop_after: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Stop following after this long with nothing new.")
    ] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Import the saved runs in files or folders.

    Importing again adds what is new, and corrects what was stored wrongly. With --follow, JSON is one object on each
    line.
    """
    opened, printer, steps = open_ledger(ledger), RowPrinter(format), list["StepRates"]()
    try:
        with progress_bar("Importing") as progress:
            summaries = opened.import_runs(
                *paths,
                baseline=baseline,
                parent=parent,
                select=select,
                into=into,
                detectors=detector or None,
                policy=policy,
                fail_above=fail_above,
                follow=follow,
                stop_after=stop_after,
                each_step=(lambda rates: printer.print(vars(rates))) if follow else steps.append,
                progress=progress,
            )
    finally:
        if steps:
            print_records(steps, format)
    if follow:
        return
    if not steps:
        print_records(summaries, format)
    changed = [summary.run_id for summary in summaries if summary.new_rollouts or summary.corrected]
    if changed and (note := opened._triage_note(changed)):
        tell(note)
