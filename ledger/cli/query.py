"""`ledger runs` and `ledger sql`."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from ledger.analytics.lens import LensChoice
from ledger.cli.options import Format, Location, open_store, views_of, with_lens
from ledger.cli.output import print_result
from ledger.cli.terminal import tell

if TYPE_CHECKING:
    from ledger.analytics.connection import Analytics

_COMPARES_SPEEDUPS = re.compile(r"\b(leaderboard|leaderboard_changes|fast_p|reward_changes)\b", re.IGNORECASE)
_RANKS_REWARDS = re.compile(r"\b(leaderboard|leaderboard_changes)\b", re.IGNORECASE)


@with_lens
def runs(lens: LensChoice, ledger: Location = None, format: Format = "table") -> None:
    """List the runs, oldest first, with their rewards under the lens."""
    from ledger.analytics.catalog import query_source

    views = views_of(open_store(ledger), lens)
    print_result(views.stream(views.render(query_source("run_list"))), format)
    warn_of_mixed_timings(views)


@with_lens
def sql(
    query: Annotated[str, Argument(help="One SELECT in DuckDB's dialect, or - to read it from stdin.")],
    lens: LensChoice,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Run read-only SQL over the views. SHOW TABLES lists them."""
    views = views_of(open_store(ledger), lens)
    query = sys.stdin.read() if query == "-" else query
    print_result(views.query(query), format)
    if _COMPARES_SPEEDUPS.search(query):
        warn_of_mixed_timings(views)
    if _RANKS_REWARDS.search(query):
        warn_of_mixed_rubrics(views)


def warn_of_mixed_timings(views: "Analytics") -> None:
    from ledger.analytics.timings import mixed_timings

    if warning := mixed_timings(views):
        tell(f"warning: {warning}")


def warn_of_mixed_rubrics(views: "Analytics") -> None:
    # The small table spares most ledgers the view.
    envs = [run["env"] for run in views.facts.rows("run_started") if run["rewards"] == "recorded"]
    if len(set(envs)) < len(envs) and (mixed := views.rows("SELECT DISTINCT env FROM mixed_rubrics ORDER BY env")):
        tell(
            f"warning: The runs of {', '.join(row['env'] for row in mixed)} seem to have different rubrics, so their "
            "rewards do not rank models. The view mixed_rubrics says why, and `ledger compare` compares each metric."
        )
