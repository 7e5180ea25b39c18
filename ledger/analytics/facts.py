"""A ledger's tables and texts as they stood at one position. Nothing is read, or imported, until it is needed."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ledger.errors import InputError, LedgerError

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa
    import pyarrow.dataset as ds

    from ledger.analytics.projection import InMemory, Projection
    from ledger.events import Identity
    from ledger.store import Store

# Called with how much is done and how much there is.
Progress = Callable[[int, int], None]


def quietly(done: int, total: int) -> None:
    pass


class Facts:
    """With `rollouts`, they are only what bears on those, and cost the same however large the ledger is."""

    def __init__(
        self,
        store: Store,
        as_of: int | None = None,
        progress: Progress = quietly,
        rollouts: Collection[str] | None = None,
    ) -> None:
        self._head = store.head()
        if as_of is not None and not 0 <= as_of <= self._head:
            raise InputError(f"There is no position {as_of}: the ledger ends at {self._head}.")
        self.position = self._head if as_of is None else as_of
        self.store, self._progress, self.rollouts = store, progress, rollouts
        # DuckDB passes on only the text of an error that is raised inside a function.
        self.failure: LedgerError | None = None

    def of_rollouts(self, rollouts: Collection[str] | None) -> Facts:
        return Facts(self.store, self.position, self._progress, rollouts)

    def table(self, name: str) -> pa.Table | ds.Dataset | None:
        """None if it has no rows."""
        return self._tables.table(name)

    def rows(self, table: str) -> list[dict[str, Any]]:
        """For the small tables."""
        if (found := self.table(table)) is None:
            return []
        return list((found.to_table() if hasattr(found, "to_table") else found).to_pylist())

    def identities(self, kind: Literal["detector", "scorer"]) -> list[Identity]:
        """Those that the ledger has met."""
        from ledger.events import Identity

        distinct = {row[kind]["hash"]: row[kind] for row in self.rows(f"{kind}s")}
        fields = ({name: row[name] for name in Identity.model_fields} for row in distinct.values())
        return [Identity(**{**row, "config": row["config"] and json.loads(row["config"])}) for row in fields]

    @cached_property
    def _tables(self) -> Projection | InMemory:
        from ledger.analytics.projection import InMemory, Projection
        from ledger.analytics.slices import events_about

        if self.rollouts is not None:
            return InMemory(
                self.store, [stored.row for stored in events_about(self.store, self.rollouts, self.position)]
            )
        return Projection(self.store, self.position, self.position == self._head, self._progress)

    def add_text_functions(self, db: duckdb.DuckDBPyConnection) -> None:
        """Text stays in the store, and is read only for the rows and columns that a query needs."""
        import pyarrow as pa

        from ledger.analytics.tables.values import json_text
        from ledger.events.packs import Pack
        from ledger.events.record import to_text, well_formed

        def parsable(text: str) -> str | None:
            """What was redacted is no longer JSON."""
            if not text.startswith("{"):
                return None
            return json_text(json.loads(text)) if "\\ud" in text else text

        def add(name: str, takes: str, read: Callable[[set[Any]], dict[Any, str]], clean: Any, **more: str) -> None:
            def function(keys: Any) -> Any:
                listed = keys.to_pylist()
                try:
                    found = read(set(listed) - {None})
                except LedgerError as error:
                    self.failure = error
                    raise
                return pa.array([None if key is None else clean(found[key]) for key in listed], pa.large_string())

            create: Any = db.create_function
            create(name, function, [takes], "VARCHAR", type="arrow", **more)

        def payloads(positions: set[int]) -> dict[int, str]:
            return {position: stored.whole_payload for position, stored in self.store.at(positions).items()}

        def packed_texts(packs: set[str]) -> dict[str, str]:
            """As JSON. A pack that was redacted has none: its texts are then blobs."""
            found = {name: Pack.read(data).texts() if data else () for name, data in self.store.contents(packs).items()}
            listed = {pack: [{"hash": h, "text": to_text(text)} for h, text in found[pack]] for pack in packs}
            return {pack: json.dumps(texts, ensure_ascii=False) for pack, texts in listed.items()}

        add("blob_text", "VARCHAR", self.store.texts, well_formed)
        add("blob_json", "VARCHAR", self.store.texts, parsable, null_handling="special")
        add("packed_texts", "VARCHAR", packed_texts, well_formed)
        add("event_payload", "BIGINT", payloads, parsable)
