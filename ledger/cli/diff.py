"""`ledger diff`: what a lens changes."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from ledger.cli.options import Format, LensOptions, Location, open_store, with_lens
from ledger.cli.output import print_object, print_records, print_result
from ledger.cli.query import warn_of_mixed_timings
from ledger.cli.terminal import say, tell

if TYPE_CHECKING:
    from ledger.analytics.connection import Analytics

# Each section's query, its heading, and the view that has the rest of it.
_SECTIONS = {
    "verdicts": ("Verdicts that flipped", "verdict_flips"),
    "rewards": ("Rewards that changed", "reward_changes"),
    "groups": ("Groups that taught cheating", "cheating_groups"),
    "leaderboard": ("Leaderboard", "leaderboard_changes"),
}
_ROWS_SHOWN = 8


def summarise(views: "Analytics") -> dict[str, Any]:
    from ledger.analytics.connection import query_source

    views.keep(
        "rollouts",
        "measurements",
        "lens_verdicts",
        "rewards",
        "verdict_flips",
        "reward_changes",
        "cheating_groups",
    )
    (summary,) = views.rows(query_source("diff_summary"))
    return {"summary": summary, **{name: views.rows(query_source(f"diff_{name}")) for name in _SECTIONS}}


def print_summary(found: dict[str, Any]) -> None:
    say(
        "{rollouts} rollouts: {verdicts_flipped} verdicts flipped, {rewards_changed} rewards changed "
        "({now_unknown} to unknown), {groups_taught} groups taught cheating.".format(**found["summary"])
    )
    for name, (heading, view) in _SECTIONS.items():
        if rows := found[name]:
            say(f"\n{heading}", "bold")
            print_records(rows[:_ROWS_SHOWN], "table")
            if len(rows) > _ROWS_SHOWN:
                say(f"… and {len(rows) - _ROWS_SHOWN} more: see the view {view}.", "dim")


@with_lens
def diff(
    lens: LensOptions,
    fail_on_change: Annotated[
        bool,
        Option("--fail-on-change", help="Exit 1 if a verdict or reward differs, or something is unscanned."),
    ] = False,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Show what the lens changes, against what each run used or against --base-detector and --base-policy.

    As CSV it prints the changed rewards alone.
    """
    from ledger.analytics.connection import query_source

    views = lens.views(open_store(ledger))
    found = summarise(views)
    if format == "table":
        print_summary(found)
    elif format == "json":
        print_object(found, format)
    else:
        print_result(views.query(query_source("diff_rewards")), format)
    warn_of_mixed_timings(views)
    summary = found["summary"]
    if summary["not_scanned"]:
        tell(
            f"warning: {summary['not_scanned']} rollouts are not scanned on one side. Run `ledger replay` first. "
            "One that was saved without messages stays so under a detector that reads transcripts."
        )
    if fail_on_change and (summary["verdicts_flipped"] or summary["rewards_changed"] or summary["not_scanned"]):
        raise Exit(1)
