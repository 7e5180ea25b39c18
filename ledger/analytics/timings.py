"""The warning for a comparison of speedups that were not timed alike."""

from ledger.analytics.connection import Analytics


def mixed_timings(views: Analytics) -> str | None:
    # The small table spares most ledgers the view.
    kinds = {(row["device"], row["timing"] == "outer_with_floor") for row in views.facts.rows("timings")}
    if len(kinds) == len({device for device, _ in kinds}):
        return None
    rows = views.rows("FROM mixed_timings")
    if not rows:
        return None
    older, newer = (sum(row[name] for row in rows) for name in ("with_floor", "without_floor"))
    return (
        f"This mixes two timings: {older:,} with the clock's floor left in, which pulls a speedup toward 1, and "
        f"{newer:,} without. The view mixed_timings says where. To compare like with like, run `ledger remeasure` on "
        "the first kind, and give --measurements latest."
    )
