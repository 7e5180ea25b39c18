"""The views of a ledger, in two connections: one for our own queries, which spills to disk, and one for users' SQL."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ledger.analytics import catalog
from ledger.analytics.engine import Engine, Parameters
from ledger.analytics.facts import Facts
from ledger.analytics.lens import Lens

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa


class Analytics:
    """Some facts through one lens. The schema `base` has the same views through the lens that it is compared with.

    Only `query` and `connection` may be given SQL that a user wrote.
    """

    def __init__(self, facts: Facts, lens: Lens) -> None:
        self.facts, self.lens, self.position = facts, lens, facts.position
        self._kept = {"part_lenses"}
        self._seconds: float | None = None
        self._engines: dict[bool, Engine] = {}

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
            self._seconds = None

    def query(self, sql: str, parameters: Parameters = None) -> pa.RecordBatchReader:
        """Run one statement that only reads public views, and can reach no file. A mistake in it is an InputError."""
        import pyarrow as pa

        reader = self._engine(spills=False).query(sql, parameters)
        return pa.RecordBatchReader.from_batches(reader.schema, self._held_with(reader))

    def _held_with(self, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        """Whoever holds the rows then holds these views too, so that `close` can still stop the query."""
        yield from reader

    def connection(self) -> duckdb.DuckDBPyConnection:
        """With every public view, and no way to a file."""
        (engine := self._engine(spills=False)).publish(catalog.public_views())
        return engine.db

    def stream(self, template: str, /, **parameters: Any) -> pa.RecordBatchReader:
        """One of our own queries, which may `ref` any model. A user's text is never part of a template."""
        return self.run(self.render(template), parameters or None)

    def render(self, template: str) -> str:
        return self._engine(spills=True).render(template)

    def run(self, rendered: str, parameters: Parameters = None) -> pa.RecordBatchReader:
        return self._engine(spills=True).stream(rendered, parameters)

    def ask(self, template: str, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.stream(template, **parameters).read_all().to_pylist())

    def read(self, sql: str, /, **parameters: Any) -> pa.RecordBatchReader:
        """One of our own queries that names public views plainly."""
        return self._engine(spills=True).query(sql, parameters or None)

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.read(sql, **parameters).read_all().to_pylist())

    def close(self) -> None:
        """Frees what has spilled, and stops a query that was left half read, as by Ctrl-C or a closed pipe."""
        if sealed := self._engines.get(False):
            sealed.db.interrupt()
        if own := self._engines.pop(True, None):
            own.close()

    def _engine(self, *, spills: bool) -> Engine:
        if spills not in self._engines:
            self._engines[spills] = Engine(self.facts, self.lens, self._kept, spills=spills)
        self._engines[spills].seconds = self._seconds
        return self._engines[spills]
