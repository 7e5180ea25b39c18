"""The table of what reward functions gave stored rollouts."""

from ledger.analytics.tables.values import REAL, TEXT, Columns, Derived, Row, json_text
from ledger.analytics.tables.verdicts import DETECTOR, detector_fields

COLUMNS: Columns = {
    "rollout_scored": dict(rollout_id=TEXT, scorer=DETECTOR, score=REAL, metrics=TEXT, error=TEXT, problems=TEXT),
}


def _scored(scored: Row) -> None:
    scored.update(scorer=detector_fields(scored["scorer"]), metrics=json_text(scored["metrics"]))


DERIVED: Derived = {"rollout_scored": _scored}


def add_summaries(rows: dict[str, list[Row]]) -> None:
    """After the verdicts' summaries, which list the scorers of forensics replies."""
    rows["scorers"] += {row["scorer"]["hash"]: row for row in reversed(rows["rollout_scored"])}.values()
