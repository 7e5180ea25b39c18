"""`ledger triage`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from ledger.analytics.lens import LensChoice
from ledger.cli.options import Format, Location, open_store, views_of, with_lens
from ledger.cli.output import print_records, print_result
from ledger.cli.terminal import tell


@with_lens
def triage(
    lens: LensChoice,
    run: Annotated[str | None, Option(help="Only this run.")] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Find recorded rewards that look wrong, with no detector or model.

    The table has a line for each run and finding. CSV and JSON have one for each rollout, as the view triage does.
    """
    from ledger.analytics.catalog import query_source

    views = views_of(open_store(ledger), lens if run is None else replace(lens, only_run=run))
    views.keep("scored_rollouts")
    if format != "table":
        print_result(views.query("FROM triage ORDER BY run_id, finding, rollout_id"), format)
    elif found := views.ask(query_source("triage_summary")):
        print_records(
            [{**row, "rollouts": row["rollouts"] or "run", "example": row["example"] or ""} for row in found], format
        )
    else:
        tell("No findings.")
    (looked,) = views.ask(query_source("triage_examined"))
    tell(
        "Looked at {scored:,} of {rollouts:,} rollouts: those that completed with a recorded reward. {with_metrics:,} "
        "of them have metrics, and {with_truncation:,} say whether they were cut short.".format(**looked)
    )
