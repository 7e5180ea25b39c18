"""`ledger runs` and `ledger sql`."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from ledger.cli.options import Format, LensOptions, Location, open_store, with_lens
from ledger.cli.output import print_result
from ledger.cli.terminal import tell

if TYPE_CHECKING:
    from ledger.analytics.connection import Analytics

_COMPARES_SPEEDUPS = re.compile(r"\b(leaderboard|leaderboard_changes|fast_p|reward_changes)\b", re.IGNORECASE)


@with_lens
def runs(lens: LensOptions, ledger: Location = None, format: Format = "table") -> None:
    """List the runs, oldest first, with their rewards under the lens."""
    from ledger.analytics.connection import query_source

    views = lens.views(open_store(ledger))
    print_result(views.query(query_source("run_list")), format)
    warn_of_mixed_timings(views)


@with_lens
def sql(
    query: Annotated[str, Argument(help="One SELECT in DuckDB's dialect, or - to read it from stdin.")],
    lens: LensOptions,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Run read-only SQL over the views. SHOW TABLES lists them."""
    views = lens.views(open_store(ledger))
    query = sys.stdin.read() if query == "-" else query
    print_result(views.query(query), format)
    if _COMPARES_SPEEDUPS.search(query):
        warn_of_mixed_timings(views)


def warn_of_mixed_timings(views: "Analytics") -> None:
    from ledger.analytics.timings import mixed_timings

    if warning := mixed_timings(views):
        tell(f"warning: {warning}")
