"""`ledger report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ledger.analytics.lens import LensChoice
from ledger.buckets import url_of
from ledger.cli.options import Location, open_ledger, with_lens
from ledger.cli.terminal import progress_bar, tell


@with_lens
def report(
    lens: LensChoice,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write it.")] = Path("audit.html"),
    run: Annotated[str | None, Option(help="Only this run, by id or name.")] = None,
    rollout: Annotated[
        list[str] | None, Option(metavar="ID", help="List this rollout, by its id or the start of it. Repeatable.")
    ] = None,
    rollouts: Annotated[
        str | None, Option(metavar="SQL", help="List those of a query with a `rollout_id` column, in its order.")
    ] = None,
    ledger: Location = None,
) -> None:
    """Write an audit as one HTML file that makes no network request. With no lens, it has that of `ledger audit`."""
    with progress_bar("Verifying and discovering") as progress:
        open_ledger(ledger).report(
            output, run=run, rollouts=rollout or (), query=rollouts, progress=progress, **vars(lens)
        )
    tell(f"Wrote {url_of(output) or output}.")
