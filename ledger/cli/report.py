"""`ledger report`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from ledger.analytics.lens import LensChoice
from ledger.cli.options import Location, flags_of, open_store, views_of, with_lens
from ledger.cli.output import replacing
from ledger.cli.terminal import progress_bar, tell


@with_lens
def report(
    lens: LensChoice,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write it.")] = Path("audit.html"),
    run: Annotated[str | None, Option(help="Only this run, by id or name.")] = None,
    ledger: Location = None,
) -> None:
    """Write an audit as one HTML file that makes no network request."""
    from ledger.report.page import render

    store = open_store(ledger)
    lens = replace(lens, only_run=run or lens.only_run)
    views = views_of(store, lens)
    with replacing(output, store) as partial, progress_bar("Verifying") as progress:
        partial.write_text(render(store, views, flags_of(lens), progress), encoding="utf-8")
    tell(f"Wrote {output}.")
