"""The projection: Parquet segments for the settled part of a ledger, and Arrow tables for its tail.

It is disposable. A segment's name holds the projection's version, its range and the hash of its last event,
so one from other code or another ledger is never used.

It is kept in `LEDGER.projection/`, or for PostgreSQL in the cache folder, or in memory if that cannot be written.
Messages are copied in when a query first reads them, and a redaction discards it all. In it a lone surrogate becomes
U+FFFD, and a reward that is not finite or an integer beyond 64 bits becomes NULL. The store keeps the original.
"""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from ledger import events
from ledger.analytics import paced, tables, texts
from ledger.analytics.segments import Piece, Segments, Unsound
from ledger.analytics.tables import snapshots
from ledger.analytics.tables.decoding import naming_damage
from ledger.analytics.tables.values import to_table
from ledger.errors import LedgerError
from ledger.events.record import sha256
from ledger.files import cache_folder
from ledger.parallel import in_processes, processes
from ledger.store import Store
from ledger.store.rows import COLUMNS, StoredRow

# Segments are aligned blocks of these sizes, so every process cuts a ledger the same way. The largest are written in
# pieces of the second size. Text has segments of its own, made only when a query reads it, and none of the largest.
SEGMENT_SIZES = (131_072, 16_384, 1_024, 128)
# So many missing events are worth starting other processes.
_WORTH_PROCESSES = 65_536
_TEXT = "text"
_TYPE, _ROLLOUT = COLUMNS.index("type"), COLUMNS.index("rollout_id")
Range = tuple[int, int]


@cache
def _version() -> str:
    sources = [path for package in (tables, events) for path in sorted(Path(package.__path__[0]).glob("*.py"))]
    sources.append(Path(texts.__file__))
    return sha256("".join(path.read_text(encoding="utf-8") for path in sources))[:12]


def folder_of(store: Store) -> Path:
    if path := store.database.path:
        return Path(f"{path}.projection")
    return cache_folder() / "projections" / sha256(store.database.name)[:16]


def patterns_folder(store: Store) -> Path:
    """Where discovery keeps its searches. They quote rollouts, so each redaction retires them."""
    return folder_of(store) / f"patterns.{store.last_redaction()}"


def drop_stale(store: Store) -> None:
    """After a redaction. What was made before it holds the text, and is never read again."""
    with contextlib.suppress(FileNotFoundError):
        for entry in folder_of(store).iterdir():
            if not entry.name.partition("-")[0].endswith(f".{store.last_redaction()}"):
                shutil.rmtree(entry)


def _ranges(after: int, until: int, sizes: Sequence[int]) -> list[Range]:
    ranges = []
    for size in sizes:
        while after + size <= until:
            ranges.append((after, after + size))
            after += size
    return ranges


class InMemory:
    """The tables of some events. `earlier` holds what came before them in the same rollouts."""

    def __init__(self, store: Store, fresh: Sequence[StoredRow], earlier: Sequence[StoredRow] = ()) -> None:
        self._store, self._fresh = store, fresh
        with naming_damage(earlier, fresh):
            self._rows = tables.rows_of(store, fresh, earlier)

    def table(self, name: str) -> pa.Table | None:
        """None if it has no rows."""
        if name == texts.NAME:
            return pa.concat_tables(found) if (found := list(texts.tables_of(self._store, self._fresh))) else None
        if name == "events":
            return tables.events_table(self._fresh) if self._fresh else None
        with naming_damage(self._fresh):
            return to_table(self._rows[name], tables.SCHEMAS[name]) if self._rows[name] else None


class Projection:
    """The tables up to `position`. Nothing is projected twice, and no file is read until a query needs it."""

    def __init__(self, store: Store, position: int, is_head: bool, progress: Callable[[int, int], None]) -> None:
        self._store, self._position, self._is_head, self._progress = store, position, is_head, progress
        self._files, self._built_ahead = Segments(folder_of(store), store.database.path), set[bool]()
        # A read-only or full disk costs time and memory, not the answer.
        self._unsaved: dict[str, list[Piece]] = {}

    def table(self, name: str) -> ds.Dataset | None:
        """None if it has no rows."""
        is_text = name == texts.NAME
        segments = self._text_segments if is_text else self._segments
        if is_text not in self._built_ahead:
            self._built_ahead.add(is_text)
            self._build_ahead(segments)
        files, in_memory = [], []
        for span, segment in segments.items():
            if segment not in self._unsaved and (file := self._file(span, segment, name)):
                files.append(file)
            in_memory += [piece[name] for piece in self._unsaved.get(segment, ()) if name in piece]
        if self._is_head:
            self._is_head, wanted = False, {*self._segments.values(), *self._text_segments.values()}
            self._files.sweep({*wanted, patterns_folder(self._store).name}, self._position)
        self._progress(self._position, self._position)
        if (tail := self._tail.table(name)) is not None:
            in_memory.append(tail)
        return paced.dataset_of(texts.SCHEMA if is_text else tables.SCHEMAS[name], files, in_memory)

    def _file(self, span: Range, segment: str, name: str) -> pa.NativeFile | None:
        with contextlib.suppress(Unsound):
            return self._files.file(segment, name)
        try:
            return self._build(span, segment, name)
        except OSError:
            self._unsaved[segment] = list(self._pieces(span, segment))
            return None

    def _build_ahead(self, segments: dict[Range, str]) -> None:
        """Where much is missing, other processes make it."""
        missing = [span for span, segment in segments.items() if not self._files.has(segment)]
        largest = [(after, until) for after, until in missing if until - after == SEGMENT_SIZES[0]]
        # The last few of those would leave cores idle, so their pieces are shared out.
        last = largest[len(largest) - len(largest) % processes() :]
        pieces = self._names([small for span in last for small in _ranges(*span, SEGMENT_SIZES[1:2])])
        jobs = {span: segments[span] for span in missing if span not in last}
        jobs |= {span: segment for span, segment in pieces.items() if not self._files.has(segment)}
        if sum(until - after for after, until in jobs) >= _WORTH_PROCESSES and self._files.is_writable():
            build = partial(_build_elsewhere, self._store.database.location)
            for until in in_processes(build, sorted(jobs.items())):
                self._progress(until, self._position)

    def _build(self, span: Range, segment: str, wanted: str) -> pa.NativeFile | None:
        if segment.startswith(_TEXT):
            return self._files.write(segment, [texts.NAME], self._pieces(span, segment), texts.WRITING, texts.NAME)
        return self._files.write(segment, tables.SCHEMAS, self._pieces(span, segment), tables.WRITING, wanted)

    def _pieces(self, span: Range, segment: str) -> Iterator[Piece]:
        """The largest segments reuse the smaller ones that they replace, where those are sound."""
        if segment.startswith(_TEXT):
            said = self._store.rows(*span, texts.TYPES)
            yield from ({texts.NAME: table} for table in texts.tables_of(self._store, said))
            self._progress(span[1], self._position)
        elif span[1] - span[0] == SEGMENT_SIZES[0]:
            for small, name in self._names(_ranges(*span, SEGMENT_SIZES[1:2])).items():
                yield self._saved(name) or self._projected(small)
        else:
            yield self._projected(span)

    def _saved(self, segment: str) -> Piece | None:
        import pyarrow.parquet as pq

        try:
            files = {name: self._files.file(segment, name) for name in tables.SCHEMAS}
        except Unsound:
            return None
        return {name: pq.read_table(file, schema=tables.SCHEMAS[name]) for name, file in files.items() if file}

    def _projected(self, span: Range) -> Piece:
        projected = self._project(*span)
        self._progress(span[1], self._position)
        return {name: table for name in tables.SCHEMAS if (table := projected.table(name)) is not None}

    @cached_property
    def _segments(self) -> dict[Range, str]:
        return self._names(_ranges(0, self._position, SEGMENT_SIZES))

    @cached_property
    def _text_segments(self) -> dict[Range, str]:
        names = self._names(_ranges(0, self._position, SEGMENT_SIZES[1:]))
        return {span: f"{_TEXT}{name}" for span, name in names.items()}

    @cached_property
    def _made_by(self) -> str:
        """A segment holds erasable text, so each redaction retires them all."""
        return f"{_version()}.{self._store.last_redaction()}"

    @cached_property
    def _tail(self) -> InMemory:
        return self._project(max((until for _, until in self._segments), default=0), self._position)

    def _names(self, ranges: list[Range]) -> dict[Range, str]:
        ends = self._store.at([until for _, until in ranges])
        if missing := [until for _, until in ranges if until not in ends]:
            raise self._damaged(f"it has no event at position {missing[0]}")
        return {
            (after, until): f"{self._made_by}-{after + 1}-{until}-{ends[until].hash[:16]}" for after, until in ranges
        }

    def _damaged(self, how: str) -> LedgerError:
        return LedgerError(f"The ledger at {self._store.database.name} is damaged: {how}. Run `ledger verify`.")

    def _project(self, after: int, until: int) -> InMemory:
        fresh = self._store.rows(after, until)
        if len(fresh) != until - after:
            raise self._damaged(f"events are missing from positions {after + 1} to {until}")
        touched = {row[_ROLLOUT] for row in fresh if row[_TYPE] in snapshots.TYPES} if after else ()
        return InMemory(self._store, fresh, self._store.rows_where("rollout_id", touched, until=after))


def _build_elsewhere(location: str, job: tuple[Range, str]) -> int:
    (span, segment), store = job, Store(location)
    Projection(store, span[1], False, lambda *_: None)._build(span, segment, "events")
    store.close()
    return span[1]
