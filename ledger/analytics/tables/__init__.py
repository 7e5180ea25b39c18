"""The typed tables that have a row for each event, or each message, so that any range projects by itself."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from operator import itemgetter
from typing import Any

import pyarrow as pa

from ledger import events as ev
from ledger.analytics.tables import executions, payments, runs, scores, snapshots, verdicts
from ledger.analytics.tables.decoding import blob_hashes, by_their_type, fields_in, inner_fields
from ledger.analytics.tables.values import INT, TEXT, TIME, Columns, Row
from ledger.store import Store
from ledger.store.rows import COLUMNS, StoredRow

_COLUMNS: Columns = {
    "events": dict(id=TEXT, type=TEXT, version=INT, run_id=TEXT, rollout_id=TEXT, recorded_at=TIME, hash=TEXT),
    # Each blob that an event names.
    "blobs": dict(hash=TEXT),
    **runs.COLUMNS,
    **executions.COLUMNS,
    **verdicts.COLUMNS,
    **scores.COLUMNS,
    **payments.COLUMNS,
    **snapshots.COLUMNS,
}
SCHEMAS = {name: pa.schema(list({"position": INT, **columns}.items())) for name, columns in _COLUMNS.items()}
WRITING = {"dictionary_pagesize_limit": 2**14}
_DERIVED = {**runs.DERIVED, **executions.DERIVED, **verdicts.DERIVED, **scores.DERIVED, **payments.DERIVED}
_POSITION, _RECORDED_AT = itemgetter("position"), COLUMNS.index("recorded_at")
_CORRECTED: dict[str, type[ev.Event]] = {
    "start": ev.RolloutStarted, "turns": ev.TurnRecorded, "submissions": ev.SubmissionExtracted,
    "end": ev.RolloutFinished, "group": ev.RolloutGrouped,
}  # fmt: skip


def rows_of(store: Store, fresh: Sequence[StoredRow], earlier: Sequence[StoredRow] = ()) -> dict[str, list[Row]]:
    """Every table but `events`. `earlier` holds what came before the `fresh` events in the same rollouts."""
    rows: dict[str, list[Row]] = defaultdict(list)
    joined = _add_rows(defaultdict(list), store, earlier) + _add_rows(rows, store, fresh)
    verdicts.add_summaries(rows)
    scores.add_summaries(rows)
    payments.add_summaries(rows)
    executions.add_summaries(rows)
    snapshots.add_snapshots(rows, sorted(joined, key=_POSITION), fresh[0][0] - 1 if fresh else 0)
    return rows


def events_table(fresh: Sequence[StoredRow]) -> pa.Table:
    columns: dict[str, Any] = dict(zip(COLUMNS, zip(*fresh, strict=True), strict=True))
    columns["recorded_at"] = list(map(_microseconds, columns["recorded_at"]))
    return pa.table(columns, SCHEMAS["events"])


def _add_rows(rows: dict[str, list[Row]], store: Store, events: Sequence[StoredRow]) -> list[Row]:
    """Returns the fields of those that snapshots are made from."""
    by_type, joined = by_their_type(events), list[Row]()
    corrections = by_type.pop(ev.RolloutCorrected.type, None)
    for alike in [*by_type.values(), *filter(None, [corrections])]:
        found = fields_in(store, alike)
        name = found[0]["type"]
        if "recorded_at" in _COLUMNS.get(name, ()) or alike is corrections:
            for stored, fields in zip(alike, found, strict=True):
                fields["recorded_at"] = _microseconds(stored[_RECORDED_AT])
        for named in blob_hashes(found) if name != ev.TurnsPacked.type else ():
            rows["blobs"] += [{"position": position, "hash": blob} for blob, position in named.items()]
        _derive(rows, name, found)
        if alike is corrections:
            _add_corrected(rows, found)
        joined += found if name in snapshots.TYPES else ()
    return joined


def _derive(rows: dict[str, list[Row]], name: str, found: list[Row]) -> None:
    if derive := _DERIVED.get(name):
        table = rows[name]
        for fields in found:
            table += [fields] if (own := derive(fields)) is None else own
    elif name in SCHEMAS:
        rows[name] += found
    if name == ev.ExecutionRecorded.type:
        executions.add_timings(found)
    if name == ev.TurnRecorded.type:
        rows["openings"] += [runs.opening(turn) for turn in found if turn["first_seq"] == 0 and turn["turn"] == 1]


def _add_corrected(rows: dict[str, list[Row]], corrections: list[Row]) -> None:
    """The events that they hold are rows of their own tables."""
    for correction in corrections:
        for name, kind in _CORRECTED.items():
            if given := correction[name]:
                held = given if type(given) is list else [given]
                found = [inner_fields(kind, each, correction) for each in held]
                _derive(rows, kind.type, found)
                correction[name] = found if held is given else found[0]
    for name in (*(kind.type for kind in _CORRECTED.values()), "openings"):
        rows[name].sort(key=_POSITION)


@lru_cache(1024)
def _microseconds(recorded_at: str) -> int:
    """The events of one commit share their time."""
    return (datetime.fromisoformat(recorded_at[:-1]) - datetime(1970, 1, 1)) // timedelta(microseconds=1)
