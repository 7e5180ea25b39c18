"""An in-memory DuckDB that holds the views, and can reach no file, network or extension.

Everything is made when a query first needs it, imports included, so that a small query starts quickly.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from ledger.errors import InputError, LedgerError

if TYPE_CHECKING:
    import pyarrow as pa

    from ledger.analytics.lens import Lens
    from ledger.analytics.projection import InMemory, Projection
    from ledger.events import Identity
    from ledger.store import Store

# In a view's file, a bare name is the same lens's view, and `base.name` is the base lens's.
_READS = re.compile(r"\b((?:FROM|JOIN)\s+)(base\.)?(\w+)\b(?!\.)")
_FACTS = re.compile(r"\bfacts\.(\w+)\b(?!\()")
# Becomes a constant. In a join's condition, that spares reading the columns which only an empty table would need.
_HAS_ROWS = re.compile(r"\bhas_rows\(facts\.(\w+)\)")
_LISTS_VIEWS = {"show", "information_schema", "pragma", "duckdb_views", "duckdb_columns", "query"}
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # A temporary directory would be one that SQL may write to.
    "temp_directory": "",
}
_MEMORY = "4GB"


@cache
def view_sources(folder: str = "views") -> dict[str, str]:
    """Each view's SQL by name. Its opening comment is its documentation. Those in `steps` are not public."""
    files = sorted(Path(__file__).with_name(folder).glob("*.sql"))
    return {path.stem: path.read_text(encoding="utf-8") for path in files}


def query_source(name: str) -> str:
    return (Path(__file__).with_name("queries") / f"{name}.sql").read_text(encoding="utf-8")


class Analytics:
    """A snapshot of a ledger, or of only these `rollouts`. The schemas `main` and `base` have a lens each."""

    def __init__(
        self,
        store: Store,
        as_of: int | None,
        progress: Callable[[int, int], None],
        rollouts: Collection[str] | None = None,
    ) -> None:
        self._head = store.head()
        if as_of is not None and not 0 <= as_of <= self._head:
            raise InputError(f"There is no position {as_of}: the ledger ends at {self._head}.")
        self.position = self._head if as_of is None else as_of
        self._store, self._progress, self._rollouts = store, progress, rollouts
        self.lenses: dict[str, Lens] = {}
        self._made: set[tuple[str, str]] = set()
        self._has_rows: dict[str, bool] = {}
        self._kept = {"part_lenses"}
        memory = os.environ.get("LEDGER_MEMORY_LIMIT") or _MEMORY
        try:
            self.db = duckdb.connect(config={**_SEALED, "memory_limit": memory})
        except duckdb.Error:
            raise InputError(f"$LEDGER_MEMORY_LIMIT is a size such as 8GB, not {memory!r}.") from None
        self.db.execute(query_source("setup"))

    def of_rollouts(self, rollouts: Collection[str]) -> Analytics:
        """The same views of only these rollouts, which cost the same however large the ledger is."""
        # A second measurement may have been made of another rollout's copy of the code.
        if any(lens.measurements == "latest" for lens in self.lenses.values()):
            return self
        narrowed = Analytics(self._store, self.position, self._progress, rollouts)
        narrowed.lenses = self.lenses
        return narrowed

    def known_detectors(self) -> list[Identity]:
        from ledger.events import Identity

        table = self._facts.table("detectors")
        rows = (
            [] if table is None else (table.to_table() if hasattr(table, "to_table") else table)["detector"].to_pylist()
        )
        distinct = {row["hash"]: {name: row[name] for name in Identity.model_fields} for row in rows}
        return [Identity(**{**row, "config": row["config"] and json.loads(row["config"])}) for row in distinct.values()]

    def known_scorers(self) -> list[Identity]:
        from ledger.events import Identity

        return [Identity(**row) for row in self.rows(query_source("known_scorers"))]

    def make_views(self, names: Iterable[str], schema: str = "main") -> None:
        """These views and those that they read. Each reads its tables' files, so a query makes only its own."""
        sources = {**view_sources(), **view_sources("steps")}

        def place(name: str, lens: str) -> str:
            return f"{lens}.{name}" if name in view_sources() else f"facts.{lens}_{name}"

        def qualified(found: re.Match[str]) -> str:
            keyword, in_base, name = found.groups()
            if name not in sources and name != "lens":
                return found[0]
            self.make_views([name], "base" if in_base else schema)
            return keyword + place(name, "base" if in_base else schema)

        for name in names:
            if (schema, name) in self._made:
                continue
            if name == "lens":
                from ledger.analytics.lens import Lens

                self.db.register(f"_{schema}_lens", self.lenses.get(schema, Lens()).to_table())
                self.db.execute(f"CREATE TABLE {place(name, schema)} AS FROM temp._{schema}_lens")
            else:
                self._make_facts(sources[name])
                body = _HAS_ROWS.sub(lambda found: str(self._has_rows[found[1]]), _READS.sub(qualified, sources[name]))
                if name in self._kept:
                    self._interruptibly(self.db.execute, f"CREATE TABLE {place(name, schema)} AS\n{body}")
                else:
                    self.db.execute(f"CREATE VIEW {place(name, schema)} WITH (DEFER_BINDING) AS\n{body}")
            self._made.add((schema, name))

    def keep(self, *names: str) -> None:
        """Compute these views once, when first needed, for a caller that will read them in several queries."""
        self._kept.update(names)

    def query(self, sql: str, parameters: dict[str, Any] | None = None) -> pa.RecordBatchReader:
        """Run one statement that only reads. A mistake in it is an InputError."""
        import pyarrow as pa

        with self._explained():
            statements = self.db.extract_statements(sql)
            if len(statements) != 1:
                raise InputError(f"Give one SQL statement, not {len(statements)}.")
            if statements[0].type.name not in ("SELECT", "EXPLAIN"):
                raise InputError(f"The ledger is read-only in SQL, and this is {statements[0].type.name}, not SELECT.")
            words = set(re.findall(r"\w+", sql.lower()))
            wanted = [name for name in view_sources() if name in words or words & _LISTS_VIEWS]
            self._make_facts(sql)
            self.make_views(wanted)
            self.make_views(wanted if "base" in words else (), "base")
            try:
                reader = self._interruptibly(self.db.sql(sql, params=parameters).to_arrow_reader)
            except duckdb.CatalogException:
                # With every view there, DuckDB can suggest the one that was meant.
                self.make_views(view_sources())
                reader = self._interruptibly(self.db.sql(sql, params=parameters).to_arrow_reader)

        def batches() -> Iterator[pa.RecordBatch]:
            with self._explained():
                while (batch := self._interruptibly(next, reader, None)) is not None:
                    yield batch

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.query(sql, parameters or None).read_all().to_pylist())

    def _interruptibly(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """DuckDB does not look for signals while it works, so it works in another thread, and this one hears Ctrl-C."""
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(work, *arguments)
            try:
                return working.result()
            except KeyboardInterrupt:
                while not wait([working], 0.05).done:
                    self.db.interrupt()
                raise

    @cached_property
    def _facts(self) -> Projection | InMemory:
        from ledger.analytics.projection import InMemory, Projection
        from ledger.analytics.slices import events_about

        _add_text_functions(self.db, self._store)
        if self._rollouts is not None:
            return InMemory(events_about(self._store, self._rollouts, self.position))
        return Projection(self._store, self.position, self.position == self._head, self._progress)

    def _make_facts(self, sql: str) -> None:
        for name in set(_FACTS.findall(sql)):
            from ledger.analytics.tables import SCHEMAS

            if name in SCHEMAS and name not in self._has_rows:
                table = self._facts.table(name)
                self.db.register(f"_{name}", SCHEMAS[name].empty_table() if table is None else table)
                # Told that a table is empty, the planner drops every join to it.
                body = f"FROM temp._{name} WHERE {table is not None}"
                self.db.execute(f"CREATE VIEW facts.{name} WITH (DEFER_BINDING) AS {body}")
                self._has_rows[name] = table is not None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """DuckDB and Arrow pass on only the text of an error that was raised further in."""
        import pyarrow as pa

        try:
            yield
        except UnicodeError:
            raise InputError("The query is not valid UTF-8.") from None
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if damage := re.search(r"LedgerError: (.*)", str(error)):
                raise LedgerError(damage[1]) from None
            if str(error).startswith("Out of Memory"):
                limit = os.environ.get("LEDGER_MEMORY_LIMIT") or _MEMORY
                raise LedgerError(f"The query needs more than {limit} of memory. Set $LEDGER_MEMORY_LIMIT.") from None
            failed = re.match("INTERNAL|FATAL|INTERRUPT", str(error))
            raise (LedgerError if failed else InputError)(str(error)) from None


def _add_text_functions(db: duckdb.DuckDBPyConnection, store: Store) -> None:
    """Text stays in the store, and is read only for the rows and columns that a query needs."""
    import pyarrow as pa

    from ledger.analytics.tables import json_text
    from ledger.events.record import well_formed

    def blob_text(hashes: Any) -> Any:
        listed = hashes.to_pylist()
        texts = store.texts(set(listed))
        return pa.array([well_formed(texts[name]) for name in listed], pa.large_string())

    def event_payload(positions: Any) -> Any:
        listed = positions.to_pylist()
        found = store.at(set(listed))
        payloads = (found[position].payload for position in listed)
        return pa.array([json_text(json.loads(p)) if "\\ud" in p else p for p in payloads], pa.large_string())

    create: Any = db.create_function
    create("blob_text", blob_text, ["VARCHAR"], "VARCHAR", type="arrow")
    create("event_payload", event_payload, ["BIGINT"], "VARCHAR", type="arrow")
