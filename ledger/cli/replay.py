"""`ledger replay`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

from ledger.analytics.lens import LensChoice
from ledger.api import Ledger
from ledger.cli.options import Format, Location, open_store, views_of
from ledger.cli.output import print_records
from ledger.cli.terminal import progress_bar, tell
from ledger.errors import InputError, LedgerError
from ledger.lenses import find_run


def replay(
    detector: Annotated[list[str] | None, Option(metavar="ID", help="The detector to scan with. Repeatable.")] = None,
    policy: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="Scan with the detectors that this policy names.")
    ] = None,
    scorer: Annotated[str | None, Option(metavar="ID", help="Score stored forensics replies again instead.")] = None,
    run: Annotated[list[str] | None, Option(help="Only this run, by id or name. Repeatable.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Worker processes. Default: one for each core.")] = None,
    on: Annotated[Literal["local", "modal"], Option(help="Where to scan.")] = "local",
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Scan past submissions with a detector and append its verdicts. No model is called and nothing is run."""
    from ledger.examined import examined_in
    from ledger.policies import load_policy

    specs = [*(detector or ()), *((load_policy(policy).detectors or ()) if policy else ())]
    if scorer:
        if specs or on != "local":
            raise InputError("Replay a scorer by itself: with no detector, and on this machine.")
        with progress_bar(f"Scoring with {scorer}") as progress:
            rescored = Ledger(open_store(ledger)).rescore(scorer, runs=run or None, progress=progress)
        print_records([{**asdict(rescored), "scorer": rescored.scorer.label}], format)
        return
    if not specs:
        raise InputError(
            "Name a detector, as in --detector kernelguard@0.3.2, a --policy that names some, or a --scorer."
        )
    store, summaries, rows = open_store(ledger), [], []
    for spec in dict.fromkeys(specs):
        with progress_bar(f"Scanning with {spec}") as progress:
            summaries.append(Ledger(store).replay(spec, runs=run or None, workers=workers, on=on, progress=progress))
    runs = [find_run(store, each) for each in run] if run else None
    found = [examined_in(views_of(store, LensChoice((each.detector.hash,), policy)), runs) for each in summaries]
    for summary, examined in zip(summaries, found, strict=True):
        rows.append({**asdict(summary), "detector": summary.detector.label, **asdict(examined)})
    print_records(rows, format)
    for summary, examined in zip(summaries, found, strict=True):
        tell(f"{summary.detector.label}: {examined}")
        if summary.unreadable:
            tell(f"warning: {summary.unreadable} subjects hold a redacted text, so they can never be scanned.")
    if failed := sum(summary.failed for summary in summaries):
        raise LedgerError(
            f"{failed} scans have no verdict, because their workers or containers kept dying. Replay again to retry."
        )
