"""Appending to a ledger and reading it back. Opening one imports none of the events, so a command starts quickly."""

from __future__ import annotations

import asyncio
import atexit
import heapq
import os
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

import sqlalchemy as sa

from ledger.errors import InputError, LedgerError
from ledger.store import schema
from ledger.store.database import Database
from ledger.store.rows import COLUMNS, StoredEvent, StoredRow, blobs, events, plain_rows, select_in

if TYPE_CHECKING:
    from ledger.events import Blob, Event
    from ledger.store.encoded import Encoded
    from ledger.store.writer import Done, Writer

E = TypeVar("E", bound="Event")
_PAGE = 2000
_COMMIT_BYTES = 32 * 2**20


class Store:
    """Safe to share between threads and tasks. A ledger that does not exist yet reads as empty."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self.database = Database(location)
        self._ready = False
        self._writer: Writer | None = None
        self._lock = threading.Lock()

    def exists(self) -> bool:
        """Whether there is a ledger yet. Raises if something else is in its place."""
        self._ready = self._ready or schema.is_ready(self.database)
        return self._ready

    def require(self, *, check_types: bool = True) -> None:
        self._ready = self._ready or schema.is_ready(self.database, check_types=check_types)
        if not self._ready:
            raise InputError(
                f"There is no ledger at {self.database.name}. Name one with --ledger or $LEDGER_URL, "
                "or make one with `ledger demo` or `ledger import`."
            )

    def migrate(self) -> tuple[str | None, str]:
        return schema.migrate(self.database)

    def append(self, new: Iterable[Event], *, keep_first: bool = False) -> list[StoredEvent]:
        """Store events, all or none, and return them once they are durable.

        With `keep_first`, an id that is already there with other content is not an error: the stored event is
        returned. That settles races between two processes that each worked out the same fact.
        """
        done: Future[list[StoredEvent]] = Future()
        self._submit(_scrubbed(new), keep_first, done, urgent=True)
        return done.result()

    def append_rows(self, rows: Iterable[StoredEvent], named: Iterable[Blob]) -> None:
        """Another ledger's events, with the ids and times that they have there. One that is here already stays."""
        from ledger.store.encoded import Encoded

        self.append_in_bulk([Encoded.of_rows(rows, named)])

    def append_in_bulk(self, batches: Iterable[Encoded]) -> None:
        """Each batch is stored whole or not at all, while the next are made. An event that is here already stays.

        Ids are random, so a commit rewrites pages all over the indexes. Commits therefore grow with the ledger.
        """
        from ledger.store.encoded import Encoded

        head, writing = self.head(), None
        remaining = iter(batches)
        for first in remaining:
            (commit := Encoded()).extend(first)
            size = first.size
            while len(commit.rows) < head // 4 and size < _COMMIT_BYTES and (more := next(remaining, None)):
                commit.extend(more)
                size += more.size
            if writing:
                writing.result()
            writing = Future[list[StoredEvent]]()
            self._submit(commit, True, writing, urgent=True)
            head += len(commit.rows)
        if writing:
            writing.result()

    async def append_async(self, new: Iterable[Event], *, keep_first: bool = False) -> list[StoredEvent]:
        return await self.submit(new, keep_first=keep_first)

    def submit(
        self, new: Iterable[Event], *, keep_first: bool = False, urgent: bool = True
    ) -> asyncio.Future[list[StoredEvent]]:
        """Appends are written in the order of these calls. One that is not `urgent` waits a moment for company."""
        done: asyncio.Future[list[StoredEvent]] = asyncio.get_running_loop().create_future()
        self._submit(_scrubbed(new), keep_first, done, urgent)
        return done

    def head(self) -> int:
        """The last position; 0 for an empty ledger."""
        return (self.exists() and self.database.rows(sa.select(sa.func.max(events.c.position)))[0][0]) or 0

    def read(
        self, *, after: int = 0, until: int | None = None, kind: type[Event] | None = None
    ) -> Iterator[StoredEvent]:
        """Events in commit order, a page at a time, up to `until` or the present head."""
        query = sa.select(events).where(events.c.position <= (self.head() if until is None else until))
        if kind is None:
            return self._paged(query, after)
        # The index is in commit order within one version, so each version is read by itself.
        versions = (events.c.version == version for version in range(1, kind.version + 1))
        each = [self._paged(query.where(events.c.type == kind.type, version), after) for version in versions]
        return heapq.merge(*each, key=lambda stored: stored.position)

    def rows(self, after: int, until: int, types: Collection[str] | None = None) -> list[StoredRow]:
        """A range all at once and not decoded, for work in bulk."""
        query = sa.select(events).where(events.c.position > after, events.c.position <= until)
        # `|| ''` keeps the planner off the index of types.
        query = query.where(events.c.type.concat("").in_(types)) if types else query
        query = query.order_by(events.c.position)
        return self.database.read(lambda connection: plain_rows(connection.execute(query))) if self.exists() else []

    def all(self, kind: type[E], *, until: int | None = None) -> Iterator[E]:
        return (cast(E, stored.event) for stored in self.read(kind=kind, until=until))

    def get(self, kind: type[E], *key: object) -> E | None:
        """The event of this type with this key."""
        found = self._select(sa.select(events).where(events.c.id == kind.id_for(*key)))
        return cast(E, found[0].event) if found else None

    def find(self, kind: type[E], lookup: str, *, last: bool = False) -> E | None:
        """The first event of this type with this lookup value, or the last."""
        found = [stored for stored in self.where("lookup", [lookup]) if stored.type == kind.type]
        return cast(E, found[-1 if last else 0].event) if found else None

    def where(self, column: str, keys: Collection[Any], *, until: int | None = None) -> list[StoredEvent]:
        """The events that have one of these values in an indexed column, in commit order."""
        return self._stored(self.rows_where(column, keys, until=until))

    def rows_where(self, column: str, keys: Collection[Any], *, until: int | None = None) -> list[StoredRow]:
        """The same, not decoded."""
        if not keys or not self.exists():
            return []
        # `+ 0` keeps the planner on the column's index.
        early = "" if until is None else f"position + 0 <= {until:d} AND "
        source = f"SELECT {','.join(COLUMNS)} FROM events WHERE {early}{events.c[column].name}"
        return sorted(self.database.read(lambda connection: select_in(connection, source, keys)))

    def of_rollout(self, rollout_id: str) -> list[StoredEvent]:
        return self.where("rollout_id", [rollout_id])

    def with_ids(self, ids: Collection[str]) -> dict[str, StoredEvent]:
        return {stored.id: stored for stored in self.where("id", ids)}

    def at(self, positions: Collection[int]) -> dict[int, StoredEvent]:
        return {stored.position: stored for stored in self.where("position", positions)}

    def rollout_ids(self, prefix: str) -> list[str]:
        """The first two that start so."""
        column = events.c.rollout_id
        query = sa.select(column).distinct().where(column >= prefix, column < f"{prefix}\x7f").order_by(column).limit(2)
        return [row[0] for row in self.database.rows(query)] if prefix.isascii() and prefix.isprintable() else []

    def last_redaction(self) -> int:
        """Its position, or 0. Whatever was made from the ledger's texts before it is stale."""
        query = sa.select(sa.func.max(events.c.position)).where(events.c.type == "blob_redacted", events.c.version == 1)
        return (self.exists() and self.database.rows(query)[0][0]) or 0

    def count(self, kind: type[Event], run_id: str | None = None) -> int:
        """This reads every event of the type."""
        query = sa.select(sa.func.count()).where(events.c.type == kind.type)
        query = query.where(events.c.run_id == run_id) if run_id else query
        return int(self.database.rows(query)[0][0]) if self.exists() else 0

    def text(self, blob: Blob) -> str:
        from ledger.events.record import to_text

        # A message that was read from a pack has no blob of its own.
        return self.texts([blob.hash])[blob.hash] if blob.data is None or self._holds(blob) else to_text(blob.data)

    def _holds(self, blob: Blob) -> bool:
        return self.exists() and bool(self.database.rows(sa.select(blobs.c.hash).where(blobs.c.hash == blob.hash)))

    def texts(self, hashes: Collection[str]) -> dict[str, str]:
        """Blobs by hash, each checked against its name. One that was redacted says so."""
        from ledger.events.record import to_text
        from ledger.store.blobs import REDACTED

        return {name: REDACTED if data is None else to_text(data) for name, data in self.contents(hashes).items()}

    def contents(self, hashes: Collection[str]) -> dict[str, bytes | None]:
        """The same as bytes, with None for one that was redacted."""
        from ledger.events import BlobRedacted
        from ledger.store.blobs import blob_rows, unpack

        found = unpack(self.database, blob_rows(self.database, hashes)) if self.exists() else {}
        for name in sorted(hashes):
            if name not in found or (found[name] is None and not self.get(BlobRedacted, name)):
                raise LedgerError(f"The blob {name} in {self.database.name} is missing or damaged.")
        return found

    def close(self) -> None:
        """Finish pending appends and let go of the database. Using the store again reopens it."""
        with self._lock:
            if self._writer:
                self._writer.close()
                self._writer = None
                atexit.unregister(self.close)
        self.database.close()

    def _submit(self, new: Encoded, keep_first: bool, done: Done, urgent: bool) -> None:
        from ledger.store.writer import Append

        with self._lock:
            self._started_writer().submit(Append(new, keep_first, done), urgent)

    def _started_writer(self) -> Writer:
        if self._writer is None:
            from ledger.store.writer import Writer

            self._writer = Writer(self.database, self._create, self.texts)
            atexit.register(self.close)
        return self._writer

    def _create(self) -> None:
        if not self.exists():
            self.migrate()
            self.require()

    def _paged(self, query: sa.Select[Any], after: int) -> Iterator[StoredEvent]:
        while page := self._select(query.where(events.c.position > after).limit(_PAGE)):
            yield from page
            after = page[-1].position

    def _select(self, query: sa.Select[Any]) -> list[StoredEvent]:
        return self._stored(self.database.rows(query.order_by(events.c.position))) if self.exists() else []

    def _stored(self, rows: Sequence[StoredRow]) -> list[StoredEvent]:
        @cache
        def texts_of_page() -> dict[str, str]:
            return self.texts({name for row in rows for name in StoredEvent(row).erasable_blobs})

        def fetch(_: Collection[str]) -> dict[str, str]:
            return texts_of_page()

        return [StoredEvent(row, fetch) for row in rows]


def _scrubbed(new: Iterable[Event]) -> Encoded:
    from ledger.store.encoded import Encoded
    from ledger.transcripts.secrets import scrub_event

    return Encoded(map(scrub_event, new))
