"""An in-memory DuckDB that holds the views, and can reach no file, network or extension.

Everything is made when a query first needs it, imports included, so that a small query starts quickly.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import duckdb

from ledger.analytics import catalog
from ledger.analytics.facts import Facts
from ledger.analytics.lens import Lens
from ledger.errors import InputError, LedgerError

if TYPE_CHECKING:
    import pyarrow as pa

    from ledger.analytics.graph import Graph

_LISTS_VIEWS = {"show", "information_schema", "pragma", "duckdb_views", "duckdb_columns", "query"}
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # A temporary directory would be one that SQL may write to.
    "temp_directory": "",
}
_MEMORY = "4GB"


class Analytics:
    """Some facts through one lens. The schema `base` has the same views through the lens that it is compared with."""

    def __init__(self, facts: Facts, lens: Lens) -> None:
        self.facts, self.lens, self.position = facts, lens, facts.position
        self._kept = {"part_lenses"}
        self._seconds: float | None = None
        self._deadline: float | None = None
        self._memory = os.environ.get("LEDGER_MEMORY_LIMIT") or _MEMORY
        try:
            self.db = duckdb.connect(config={**_SEALED, "memory_limit": self._memory})
        except duckdb.Error:
            raise InputError(f"$LEDGER_MEMORY_LIMIT is a size such as 8GB, not {self._memory!r}.") from None
        self.db.execute(catalog.query_source("setup"))

    def of_rollouts(self, rollouts: Collection[str]) -> Analytics:
        """The same views of only these rollouts, which cost the same however large the ledger is."""
        # A second measurement may have been made of another rollout's copy of the code.
        return self if self.lens.measurements == "latest" else Analytics(self.facts.of_rollouts(rollouts), self.lens)

    def keep(self, *names: str) -> None:
        """Compute these models once, when first needed, for a caller that will read them in several queries."""
        self._kept.update(names)

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Stop a query that takes longer. Making the models that it reads is not counted."""
        self._seconds = seconds
        try:
            yield
        finally:
            self._seconds = self._deadline = None

    def publish(self, names: Iterable[str], *, base: bool = False) -> None:
        for name in names:
            self._graph.publish(name, "main")
            if base:
                self._graph.publish(name, "base")

    def render(self, template: str) -> str:
        """One of our own queries, which may refer to private models. A user's SQL is never a template."""
        with self._explained():
            return self._graph.render(template)

    def ask(self, template: str, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.stream(self.render(template), parameters or None).read_all().to_pylist())

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.query(sql, parameters or None).read_all().to_pylist())

    def query(self, sql: str, parameters: dict[str, Any] | None = None) -> pa.RecordBatchReader:
        """Run one statement that only reads public views. A mistake in it is an InputError."""
        with self._explained():
            statements = self.db.extract_statements(sql)
            if len(statements) != 1:
                raise InputError(f"Give one SQL statement, not {len(statements)}.")
            if statements[0].type.name not in ("SELECT", "EXPLAIN"):
                raise InputError(f"The ledger is read-only in SQL, and this is {statements[0].type.name}, not SELECT.")
            words = set(re.findall(r"\w+", sql.lower()))
            for wanted in _ever_more_views(words):
                self._deadline = None
                self.publish(wanted, base="base" in words)
                try:
                    return self._batches(sql, parameters)
                except duckdb.CatalogException as error:
                    missing = error
            raise missing

    def stream(self, sql: str, parameters: dict[str, Any] | None = None) -> pa.RecordBatchReader:
        """Run SQL whose models are already there."""
        with self._explained():
            return self._batches(sql, parameters)

    @cached_property
    def _graph(self) -> Graph:
        from ledger.analytics.graph import Graph

        return Graph(self.db, self.facts, self.lens, self._kept, lambda sql: self._interruptibly(self.db.execute, sql))

    def _batches(self, sql: str, parameters: dict[str, Any] | None) -> pa.RecordBatchReader:
        import pyarrow as pa

        self._deadline = self._seconds and time.monotonic() + self._seconds
        # Binding can run a query, as for the columns of a PIVOT.
        relation = self._interruptibly(lambda: self.db.sql(sql, params=parameters))
        reader = self._interruptibly(relation.to_arrow_reader)

        def batches() -> Iterator[pa.RecordBatch]:
            with self._explained():
                try:
                    while (batch := self._interruptibly(next, reader, None)) is not None:
                        yield batch
                except (OSError, pa.ArrowException):
                    # Arrow's stream carries only an error's text. Run by DuckDB alone, the query fails with its type.
                    if self.facts.failure is None:
                        self._interruptibly(_exhaust, self.db.sql(sql, params=parameters))
                    raise

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def _interruptibly(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """DuckDB does not look for signals while it works, so it works in another thread, and this one hears Ctrl-C."""
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(work, *arguments)
            try:
                left = None if self._deadline is None else self._deadline - time.monotonic()
                if left is not None and (left <= 0 or not wait([working], left).done):
                    raise InputError(f"The query was stopped after {self._seconds:g} seconds.")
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
            raise LedgerError(
                f"The query needs more than {self._memory} of memory. Set $LEDGER_MEMORY_LIMIT."
            ) from None
        except (duckdb.InternalException, duckdb.FatalException, duckdb.InterruptException) as error:
            raise LedgerError(str(error)) from None
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            failure, self.facts.failure = self.facts.failure, None
            raise failure or InputError(str(error)) from None


def _ever_more_views(words: set[str]) -> Iterator[list[str]]:
    """The ledger's own that a query names; then environments' too; then all, so that DuckDB can suggest one."""
    if words.isdisjoint(_LISTS_VIEWS):
        yield [name for name, model in catalog.own_models().items() if model.subject and name in words]
        yield [name for name in catalog.public_views() if name in words]
    yield list(catalog.public_views())


def _exhaust(relation: duckdb.DuckDBPyRelation) -> None:
    relation.aggregate("max(hash(COLUMNS(*)))").fetchall()
