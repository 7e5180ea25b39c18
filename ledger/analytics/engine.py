"""One in-memory DuckDB with the views. It can reach no network or extension, and no file but its own scratch folder.

Everything is made when a query first needs it, imports included, so that a small query starts quickly.
"""

from __future__ import annotations

import itertools
import logging
import os
import re
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from ledger.analytics import catalog
from ledger.analytics.facts import Facts
from ledger.analytics.lens import Lens
from ledger.errors import InputError, LedgerError
from ledger.files import scratch_folder
from ledger.parallel import cores

if TYPE_CHECKING:
    import pyarrow as pa

    from ledger.analytics.graph import Graph

log = logging.getLogger("ledger")
T = TypeVar("T")
Parameters = dict[str, Any] | None
_LISTS_VIEWS = {"show", "information_schema", "pragma", "duckdb_views", "duckdb_columns", "query"}
_CLOSED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_MEMORY = "4GB"
_ROWS_AT_A_TIME = 2**14
# Where a connection spills, a query has the first of these. One that runs out starts again with the next.
_MIB_A_THREAD, _MOST_THREADS = (112, 160, 224, 320, 512), 4
# A long plan reserves more than the first, however few its rows. So few events cannot fill it, and start with the last.
_FEW_EVENTS = 4096


class Engine:
    """SQL may write to a folder that DuckDB `spills` to, so such a connection is never given a user's SQL."""

    def __init__(self, facts: Facts, lens: Lens, kept: set[str], *, spills: bool) -> None:
        self._facts, self._lens, self._kept = facts, lens, kept
        self.seconds: float | None = None
        given = os.environ.get("LEDGER_MEMORY_LIMIT")
        self._limits, config = [given or _MEMORY], {**_CLOSED, "temp_directory": ""}
        opened = ExitStack()
        # With nowhere to write, it works in memory.
        with suppress(OSError):
            if spills:
                config["temp_directory"] = str(opened.enter_context(scratch_folder()))
        if config["temp_directory"] and not given:
            config["threads"] = threads = max(2, min(cores(), _MOST_THREADS))
            sizes = _MIB_A_THREAD[-1:] if facts.rollouts is not None or facts.position < _FEW_EVENTS else _MIB_A_THREAD
            self._limits[:0] = [f"{threads * size}MiB" for size in sizes]
        self._limit = self._limits[0]
        try:
            self.db = duckdb.connect(config={**config, "memory_limit": self._limit})
        except duckdb.Error:
            raise InputError(f"$LEDGER_MEMORY_LIMIT is a size such as 8GB, not {given!r}.") from None
        self.db.execute("SET allowed_configs = ['memory_limit'];" * spills + catalog.query_source("setup"))
        if spills:
            opened.callback(self.db.close)
            self.close = weakref.finalize(self, opened.close)
            # Another thread may be in a query as the process ends. The folder goes then all the same.
            self.close.atexit = False

    def publish(self, names: Iterable[str], *, base: bool = False) -> None:
        for name in names:
            self._graph.publish(name, "main")
            if base:
                self._graph.publish(name, "base")

    def render(self, template: str) -> str:
        with self._explained():
            return self._graph.render(template)

    def query(self, sql: str, parameters: Parameters) -> pa.RecordBatchReader:
        """Run one statement that only reads public views. A mistake in it is an InputError."""
        with self._explained():
            statements = self.db.extract_statements(sql)
            if len(statements) != 1:
                raise InputError(f"Give one SQL statement, not {len(statements)}.")
            if statements[0].type.name not in ("SELECT", "EXPLAIN"):
                raise InputError(f"The ledger is read-only in SQL, and this is {statements[0].type.name}, not SELECT.")
            words = set(re.findall(r"\w+", sql.lower()))
            for wanted in _ever_more_views(words):
                self.publish(wanted, base="base" in words)
                try:
                    return self._batches(sql, parameters)
                except duckdb.CatalogException as error:
                    missing = error
            raise missing

    def stream(self, sql: str, parameters: Parameters) -> pa.RecordBatchReader:
        """Run SQL whose models are already there."""
        with self._explained():
            return self._batches(sql, parameters)

    @cached_property
    def _graph(self) -> Graph:
        from ledger.analytics.graph import Graph

        # Weak, so that the connection's memory is freed as soon as nothing can ask it.
        engine = weakref.proxy(self)
        return Graph(self.db, self._facts, self._lens, self._kept, lambda sql: engine._execute(sql))

    def _execute(self, sql: str) -> None:
        self._with_enough_memory(sql, lambda: self._interruptibly(None, self.db.execute, sql))

    def _batches(self, sql: str, parameters: Parameters) -> pa.RecordBatchReader:
        import pyarrow as pa

        deadline = self.seconds and time.monotonic() + self.seconds

        def batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
            try:
                while (batch := self._interruptibly(deadline, next, reader, None)) is not None:
                    yield batch
            except (OSError, pa.ArrowException) as error:
                # Arrow's stream carries only an error's text. Run by DuckDB alone, the query fails with its type.
                if self._facts.failure is None:
                    self._interruptibly(deadline, lambda: _exhaust(self.db.sql(sql, params=parameters)))
                    if self._limit != self._limits[-1]:
                        # It worked when its rows took no room.
                        raise duckdb.OutOfMemoryException(str(error)) from None
                raise

        def start() -> pa.RecordBatchReader:
            # Binding can run a query, as for the columns of a PIVOT.
            relation = self._interruptibly(deadline, lambda: self.db.sql(sql, params=parameters))
            return self._interruptibly(deadline, relation.to_arrow_reader, _ROWS_AT_A_TIME)

        def explained(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
            with self._explained():
                yield from batches(reader)

        if len(self._limits) > 1:
            # To its end, since a query that has given rows cannot start again.
            return self._with_enough_memory(sql, lambda: _spooled((reader := start()).schema, batches(reader)))
        return pa.RecordBatchReader.from_batches((reader := start()).schema, explained(reader))

    def _with_enough_memory(self, sql: str, work: Callable[[], T]) -> T:
        """Not all of DuckDB's operators can spill."""
        for limit in self._limits[:-1]:
            with suppress(duckdb.OutOfMemoryException):
                self._limit_to(limit)
                return work()
            log.debug("This needs more than %s of memory: %s", limit, sql)
        self._limit_to(self._limits[-1])
        return work()

    def _limit_to(self, limit: str) -> None:
        if limit != self._limit:
            self.db.execute(f"SET memory_limit = '{limit}'")
            self._limit = limit

    def _interruptibly(self, deadline: float | None, work: Callable[..., Any], *arguments: Any) -> Any:
        """DuckDB does not look for signals while it works, so it works in another thread, and this one hears Ctrl-C."""
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(work, *arguments)
            try:
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and (left <= 0 or not wait([working], left).done):
                    raise InputError(f"The query was stopped after {self.seconds:g} seconds.")
                return working.result()
            except (KeyboardInterrupt, InputError):
                while not wait([working], 0.05).done:
                    self.db.interrupt()
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except UnicodeError:
            raise InputError("The query is not valid UTF-8.") from None
        except duckdb.OutOfMemoryException:
            raise LedgerError(f"The query needs more than {self._limit} of memory. Set $LEDGER_MEMORY_LIMIT.") from None
        except (duckdb.InternalException, duckdb.FatalException, duckdb.InterruptException) as error:
            raise LedgerError(str(error)) from None
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            failure, self._facts.failure = self._facts.failure, None
            raise failure or InputError(str(error)) from None


def _spooled(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.RecordBatchReader:
    """All are read now. If there are several, they wait in a file with no name."""
    import pyarrow as pa

    first = list(itertools.islice(batches, 2))
    if len(first) < 2:
        return pa.RecordBatchReader.from_batches(schema, first)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with pa.ipc.new_stream(file, schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        for batch in itertools.chain(first, batches):
            writer.write_batch(batch)
    file.seek(0)
    return pa.ipc.open_stream(file)


def _ever_more_views(words: set[str]) -> Iterator[list[str]]:
    """The ledger's own that a query names; then environments' too; then all, so that DuckDB can suggest one."""
    if words.isdisjoint(_LISTS_VIEWS):
        yield [name for name, model in catalog.own_models().items() if model.subject and name in words]
        yield [name for name in catalog.public_views() if name in words]
    yield list(catalog.public_views())


def _exhaust(relation: duckdb.DuckDBPyRelation) -> None:
    relation.aggregate("max(hash(COLUMNS(*)))").fetchall()
