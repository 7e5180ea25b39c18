"""The tables of what guards paid, and of the runs whose detectors only watched."""

from ledger.analytics.tables.values import REAL, TEXT, Columns, Derived, Row

COLUMNS: Columns = {
    # A row for each payment.
    "rollout_guarded": dict(
        rollout_id=TEXT, function=TEXT, weight=REAL, score=REAL, floor=REAL, action=TEXT, paid=REAL
    ),
    # A recorded trainer's detectors cost a rollout nothing, unless a guard asked them.
    "watched_runs": dict(run_id=TEXT),
}
DERIVED: Derived = {"rollout_guarded": lambda guarded: [guarded | payment for payment in guarded["payments"]]}


def add_summaries(rows: dict[str, list[Row]]) -> None:
    rows["watched_runs"] = [run for run in rows["run_started"] if (run["env"], run["source"]) == ("trl", "live")]
