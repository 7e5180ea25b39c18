"""The two tables as queries see them, and the hash that chains one event's row to the last.

The table `events` has a row for each event:

- `position`: from 1, without gaps, in commit order.
- `id`: the first 32 hex digits of the SHA-256 of the type and each part of the key, each written as `LENGTH:TEXT`.
- `type`, `version`: an older version is read as the newest. One that a release does not know is refused.
- `run_id`, `rollout_id`: NULL where they do not apply, and not repeated in the payload.
- `lookup`: an indexed value by which the event is found, such as an execution's `reuse_key`.
- `recorded_at`: UTC, as `2026-01-02T03:04:05.678901Z`.
- `payload`: JSON with sorted keys, no spaces and only ASCII. Unset fields are left out. It may hold `NaN` and
  `Infinity`.
- `hash`: the SHA-256, in hex, of the previous hash (64 zeros at first) and the nine columns above, joined by newlines.
  A NULL is written as one space.

A seal is a position, a colon and the first 32 digits of that event's hash.
"""

import hashlib
import itertools
import json
from collections.abc import Collection, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from ledger.errors import LedgerError

if TYPE_CHECKING:
    from ledger.events import Event
    from ledger.events.erasable import Fetch

GENESIS = "0" * 64
# `hash` covers the others, in this order.
COLUMNS = ("position", "id", "type", "version", "run_id", "rollout_id", "lookup", "recorded_at", "payload", "hash")

# An event's columns, in that order.
StoredRow = Sequence[Any]

events = sa.table("events", *map(sa.column, COLUMNS))
blobs = sa.table("blobs", sa.column("hash"), sa.column("within"), sa.column("data", sa.LargeBinary))

_LINES = "\n".join(["%s"] * len(COLUMNS))
# Within every database's limit on a statement's parameters.
_KEYS = 900


def chain_hash(previous: str, row: Sequence[Any]) -> str:
    """No column but the last can hold a space or a newline, so they are told apart, and NULL from any text."""
    columns = (previous, *[" " if value is None else value for value in row[:9]])
    return hashlib.sha256((_LINES % columns).encode()).hexdigest()


def plain_rows(result: sa.CursorResult[Any]) -> list[Any]:
    """The driver's own tuples, which cost less than rows with names."""
    with result:
        return list(result.cursor.fetchall())


def select_in(connection: sa.Connection, select: str, keys: Collection[Any]) -> list[Any]:
    """`select` ends in a column, which is to have one of these values. In order, they touch each index page once."""
    listed, found = sorted({key for key in keys if key is not None}), []
    for start in range(0, len(listed), _KEYS):
        batch = tuple(listed[start : start + _KEYS])
        found += plain_rows(connection.exec_driver_sql(f"{select} IN ({marks(connection, len(batch))})", batch))
    return found


def marks(connection: sa.Connection, count: int) -> str:
    return ",".join(["?" if connection.dialect.name == "sqlite" else "%s"] * count)


def insert(connection: sa.Connection, table: sa.TableClause, rows: Sequence[Sequence[Any]]) -> None:
    """Many rows to a statement. sqlite3's executemany gives up the GIL for each row, and then queues for it."""
    width = len(table.columns)
    head, one = f"INSERT INTO {table.name} ({','.join(table.columns.keys())}) VALUES ", f"({marks(connection, width)})"
    done = 0
    while done < len(rows):
        # Powers of two, so that few distinct statements are ever prepared.
        count = min(128, 1 << (len(rows) - done).bit_length() - 1)
        values = tuple(itertools.chain.from_iterable(rows[done : done + count]))
        connection.exec_driver_sql(head + ",".join([one] * count), values)
        done += count


@cache
def _encoding() -> Any:
    from ledger.events import encoding

    return encoding


class StoredEvent:
    """An event with its place in the ledger. `event` is decoded on first use."""

    __slots__ = (*COLUMNS, "_event", "_fetch")
    position: int
    id: str
    type: str
    version: int
    run_id: str | None
    rollout_id: str | None
    lookup: str | None
    recorded_at: str
    payload: str
    hash: str

    def __init__(self, row: Sequence[Any], fetch: "Fetch | None" = None) -> None:
        """Without `fetch`, the event's erasable texts are empty."""
        (
            self.position, self.id, self.type, self.version, self.run_id, self.rollout_id, self.lookup,
            self.recorded_at, self.payload, self.hash,
        ) = row  # fmt: skip
        self._event: Event | None = None
        self._fetch = fetch

    @property
    def event(self) -> "Event":
        if self._event is None:
            try:
                self._event = _encoding().decode(
                    self.type, self.version, self.run_id, self.rollout_id, self.payload, self._fetch
                )
            except LedgerError as error:
                raise LedgerError(f"Cannot read the event at position {self.position}: {error}") from None
        return self._event

    @property
    def row(self) -> StoredRow:
        return [getattr(self, name) for name in COLUMNS]

    @property
    def erasable_blobs(self) -> list[str]:
        if '"_texts":' not in self.payload:
            return []
        return [name for _, name in json.loads(self.payload).get("_texts", ())]

    @property
    def whole_payload(self) -> str:
        """With its erasable texts in their places."""
        from ledger.events.encoding import canonical_json
        from ledger.events.erasable import restore_texts

        if not self.erasable_blobs:
            return self.payload
        restore_texts(fields := json.loads(self.payload), self._fetch)
        return canonical_json(fields)

    @property
    def blob_hashes(self) -> list[str]:
        """Of every blob that it names."""
        return [blob.hash for blob in _encoding().blobs_in(self.event)] + self.erasable_blobs

    def standing_for(self, event: "Event", payload: str) -> "StoredEvent":
        """Another event in this one's place."""
        named = (event.id, event.type, event.version, *map(event.__dict__.get, ("run_id", "rollout_id")))
        other = StoredEvent((self.position, *named, event.lookup(), self.recorded_at, payload, self.hash))
        other._event = event
        return other

    def __repr__(self) -> str:
        return f"<StoredEvent {self.position} {self.type}>"
