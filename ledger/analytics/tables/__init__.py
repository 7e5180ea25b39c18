"""The typed tables that have a row for each event, or each message, so that any range projects by itself."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import pyarrow as pa

from ledger import events as ev
from ledger.analytics.tables import executions, runs, snapshots, verdicts
from ledger.analytics.tables.values import INT, TEXT, TIME, Columns, Row, fields_of
from ledger.store import StoredEvent

_COLUMNS: Columns = {
    "events": dict(id=TEXT, type=TEXT, version=INT, run_id=TEXT, rollout_id=TEXT, recorded_at=TIME, hash=TEXT),
    # Each blob that an event names.
    "blobs": dict(hash=TEXT),
    **runs.COLUMNS,
    **executions.COLUMNS,
    **verdicts.COLUMNS,
    **snapshots.COLUMNS,
}
SCHEMAS = {name: pa.schema(list({"position": INT, **columns}.items())) for name, columns in _COLUMNS.items()}
_DERIVED = {**runs.DERIVED, **executions.DERIVED, **verdicts.DERIVED}


def rows_of(stored_events: Iterable[StoredEvent]) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = defaultdict(list)
    blobs: dict[str, int] = {}
    for stored in stored_events:
        place = {"position": stored.position, "recorded_at": datetime.fromisoformat(stored.recorded_at[:-1])}
        named = {"id": stored.id, "type": stored.type, "version": stored.version, "hash": stored.hash}
        rows["events"].append({**named, "run_id": stored.run_id, "rollout_id": stored.rollout_id, **place})
        event = stored.event
        for name in stored.blob_hashes if type(event) is not ev.TurnsPacked else ():
            blobs.setdefault(name, stored.position)
        if stored.type in SCHEMAS:
            fields = fields_of(event)
            for derived in _DERIVED[stored.type](event) if stored.type in _DERIVED else [{}]:
                rows[stored.type].append({**fields, **derived, **place})
        if isinstance(event, ev.TurnRecorded) and event.first_seq == 0 and event.turn == 1:
            rows["openings"].append({**place, "rollout_id": event.rollout_id, "prompt_key": runs.prompt_key(event)})
    verdicts.add_summaries(rows)
    executions.add_summaries(rows)
    rows["blobs"] = [{"position": position, "hash": name} for name, position in blobs.items()]
    return rows
