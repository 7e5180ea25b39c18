"""Group commit: one thread takes every append that is waiting and makes them durable together."""

import asyncio
import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from ledger.errors import ConflictError, InputError, LedgerError
from ledger.events import Blob
from ledger.events.encoding import decode, encode
from ledger.events.erasable import Fetch
from ledger.store.blobs import compress
from ledger.store.database import Database
from ledger.store.encoded import Encoded
from ledger.store.rows import COLUMNS, GENESIS, StoredEvent, blobs, chain_hash, events, insert, select_in

_MOST_APPENDS = 1024
# How long an append that nobody is waiting for may stay in memory, to share a later one's commit.
_LINGER_S = 0.1
_REMEMBERED_BLOBS = 50_000
Row = tuple[Any, ...]
Done = asyncio.Future[list[StoredEvent]] | Future[list[StoredEvent]]


class Append:
    """Events that are stored together or not at all."""

    __slots__ = ("answer", "done", "events", "keep_first")

    def __init__(self, new: Encoded, keep_first: bool, done: Done) -> None:
        self.events, self.keep_first, self.done = new, keep_first, done
        self.answer: list[Row] | Exception = []


class Writer:
    def __init__(self, database: Database, prepare: Callable[[], None], fetch: Fetch) -> None:
        self._database, self._prepare, self._fetch = database, prepare, fetch
        self._waiting: deque[Append] = deque()
        self._work, self._urgent = threading.Event(), threading.Event()
        self._told: asyncio.AbstractEventLoop | None = None
        self._closing = False
        self._seen_blobs: set[str] = set()
        self._thread = threading.Thread(target=self._serve, name="ledger-writer", daemon=True)
        self._thread.start()

    def submit(self, append: Append, urgent: bool) -> None:
        """What is handed over is written, in order, even if the task that waits for it is cancelled."""
        if len(self._seen_blobs) > _REMEMBERED_BLOBS:
            self._seen_blobs.clear()
        # Here, because zstd gives up the GIL, and the writer would queue behind a busy event loop to get it back.
        append.events.compress(self._seen_blobs)
        self._waiting.append(append)
        if isinstance(append.done, Future):
            self._hurry()
        elif urgent and self._told is not (loop := append.done.get_loop()):
            # Once the loop's other ready tasks have had their turn, so that they share the commit.
            self._told = loop
            loop.call_soon(self._hurry)
        if not self._work.is_set():
            self._work.set()

    def _hurry(self) -> None:
        self._told = None
        self._urgent.set()

    def close(self) -> None:
        self._closing = True
        self._work.set()
        self._urgent.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._closing or self._waiting:
            if not self._closing and not self._waiting:
                self._work.wait()
            if not self._closing and len(self._waiting) < _MOST_APPENDS:
                self._urgent.wait(_LINGER_S)
            self._work.clear()
            self._urgent.clear()
            appends = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_APPENDS))]
            if not appends:
                continue
            try:
                self._prepare()
                # Ids are stable, so a commit whose answer was lost is found and not repeated.
                self._database.patiently(lambda: self._commit(appends))  # noqa: B023
            except Exception as error:
                for append in appends:
                    append.answer = error
            _answer(appends, self._fetch)

    def _commit(self, appends: list[Append]) -> None:
        with self._database.writing() as connection:
            batch = Batch(connection, appends)
            for append in appends:
                try:
                    append.answer = batch.add(append)
                except LedgerError as error:
                    append.answer = error
            batch.write()


def _answer(appends: list[Append], fetch: Fetch) -> None:
    """Each event loop is woken once for the whole commit."""
    loops: dict[asyncio.AbstractEventLoop, list[Append]] = defaultdict(list)
    for append in appends:
        if isinstance(append.done, Future):
            _settle([append], fetch)
        else:
            loops[append.done.get_loop()].append(append)
    for loop, waiting in loops.items():
        # The loop may have been closed meanwhile.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(_settle, waiting, fetch)


def _settle(appends: list[Append], fetch: Fetch) -> None:
    for append in appends:
        if append.done.cancelled():
            continue
        if isinstance(append.answer, Exception):
            append.done.set_exception(append.answer)
        else:
            append.done.set_result([StoredEvent(row, fetch) for row in append.answer])


def _is_earlier_version(first: Row, row: Row) -> bool:
    """Whether an earlier release stored this same content."""
    _, type_, version, run_id, rollout_id, _, payload = first
    if (type_, run_id, rollout_id) != (row[1], row[3], row[4]) or version >= row[2]:
        return False
    return bool(payload == row[6] or encode(decode(type_, version, run_id, rollout_id, payload))[0] == row[6])


class Batch:
    """The rows that one transaction adds, chained to the head that it found under the lock."""

    def __init__(self, connection: sa.Connection, appends: list[Append]) -> None:
        self._connection = connection
        ids = {row[0] for append in appends for row in append.events.rows}
        self._rows = {
            row[1]: row for row in select_in(connection, f"SELECT {','.join(COLUMNS)} FROM events WHERE id", ids)
        }
        named = [blob for append in appends for blob in append.events.blobs.values()]
        self._blobs = self._held({blob.hash for blob in named}.union(*(append.events.frames for append in appends)))
        outer = {blob.within.hash for blob in named if blob.within}
        self._frames = self._held(outer, "within IS NULL AND length(data) > 0 AND")
        head = connection.exec_driver_sql("SELECT position, hash FROM events ORDER BY position DESC LIMIT 1").first()
        self._position: int = head.position if head else 0
        self._hash: str = head.hash if head else GENESIS
        self._now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        self._new_rows: list[Row] = []
        self._new_blobs: list[Row] = []

    def add(self, append: Append) -> list[Row]:
        new, fresh = append.events, dict[str, Row]()
        for row in new.rows:
            stored = self._rows.get(row[0])
            first = (*stored[1:7], stored[8]) if stored else fresh.setdefault(row[0], row)
            if not append.keep_first and first != row and not _is_earlier_version(first, row):
                raise ConflictError(
                    f"The ledger already holds the {row[1]} event {row[0]} with other content. "
                    "An event is never changed: append a new fact instead."
                )
        missing = [blob for name, blob in new.blobs.items() if name not in self._blobs]
        for blob in missing:
            if blob.data is None and blob.frame is None:
                raise InputError(f"An event names the blob {blob.hash}, which is not in the ledger.")
        for name in [name for name in new.frames if name not in self._blobs] if fresh else ():
            self._add_frame(name, new.frames[name])
        for blob in missing if fresh else ():
            self._add_blob(blob)
        for row in fresh.values():
            self._position += 1
            unhashed = (self._position, *row[:6], new.times.get(row[0], self._now), row[6])
            self._hash = chain_hash(self._hash, unhashed)
            self._rows[row[0]] = whole = (*unhashed, self._hash)
            self._new_rows.append(whole)
        return [self._rows[row[0]] for row in new.rows]

    def write(self) -> None:
        # In order, they touch each page of their index once.
        insert(self._connection, blobs, sorted(self._new_blobs))
        insert(self._connection, events, self._new_rows)

    def _add_blob(self, blob: Blob) -> None:
        outer, data = blob.within, blob.data or b""
        if outer and outer.data and outer.hash in self._frames and (start := outer.data.find(data)) >= 0:
            self._blobs.add(blob.hash)
            self._new_blobs.append((blob.hash, outer.hash, b"%d:%d" % (start, len(data))))
        else:
            self._add_frame(blob.hash, blob.frame or compress(data))

    def _add_frame(self, name: str, frame: bytes) -> None:
        self._blobs.add(name)
        self._frames.add(name)
        self._new_blobs.append((name, None, frame))

    def _held(self, hashes: Collection[str], condition: str = "") -> set[str]:
        joined = "group_concat" if self._connection.dialect.name == "sqlite" else "string_agg"
        found = select_in(self._connection, f"SELECT {joined}(hash, ' ') FROM blobs WHERE {condition} hash", hashes)
        return {name for (names,) in found for name in (names or "").split()}
