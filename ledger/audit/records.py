"""How a question is asked and answered: named queries beside its module, and records that a notebook can show."""

from __future__ import annotations

import html
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ledger.audit.sql import pasteable
from ledger.transcripts.display import inert, number

if TYPE_CHECKING:
    import pyarrow as pa

    from ledger.analytics.connection import Analytics

_ROWS_SHOWN, _CHARACTERS_SHOWN = 20, 200


@dataclass(frozen=True)
class Record:
    """An answer, or a row of one."""

    def _repr_html_(self) -> str:
        rows = (f"<tr><th>{name}</th><td>{_html(value)}</td></tr>" for name, value in vars(self).items())
        return f"<table>{''.join(rows)}</table>"


R = TypeVar("R", bound=Record)


class Records(Sequence[R]):
    """A query's rows. They stay in Arrow, and each becomes a record when it is read."""

    def __init__(self, kind: type[R], table: pa.Table, query: str, values: Mapping[str, Any]) -> None:
        self._kind, self._query, self._values = kind, query, values
        self._table = table.select([each.name for each in fields(kind) if each.name in table.column_names])

    @property
    def sql(self) -> str:
        """The query, with its values written in."""
        return pasteable(self._query, **self._values)

    def to_arrow(self) -> pa.Table:
        return self._table

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[R]:
        return (built(self._kind, row) for batch in self._table.to_batches(1024) for row in batch.to_pylist())

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> Records[R]: ...
    def __getitem__(self, index: int | slice) -> R | Records[R]:
        if isinstance(index, slice):
            return Records(self._kind, self._table[index], self._query, self._values)
        return next(iter(self[(at := range(len(self))[index]) : at + 1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        more = [f"… and {len(self) - _ROWS_SHOWN:,} more"] * (len(self) > _ROWS_SHOWN)
        return "[" + ",\n ".join([*map(repr, self[:_ROWS_SHOWN]), *more]) + "]"

    def _repr_html_(self) -> str:
        return _html(self)


def queries_beside(module: str) -> dict[str, str]:
    """Those of the module's own `.sql` file, where each opens with `-- NAME: the question that it answers`."""
    text = Path(module).with_suffix(".sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"(?m)^-- (\w+): .*\n(?:--.*\n)*", text)
    return {name: query.strip() for name, query in zip(parts[::2], parts[1::2], strict=True)}


def ask(views: Analytics, kind: type[R], query: str, /, **values: Any) -> Records[R]:
    """A query names public views plainly, or any model with `ref`. A record takes the columns that it names."""
    found = (views.stream if "{{" in query else views.read)(query, **values)
    return Records(kind, found.read_all(), query, values)


def rows_of(views: Analytics, file: Path) -> tuple[str, pa.Table]:
    """The query in another package's file, and its rows."""
    query = file.read_text(encoding="utf-8").strip()
    return query, views.read(query).read_all()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def built(kind: type[R], row: Mapping[str, Any]) -> R:
    """With each list as a tuple, and each struct as the record that its field names."""
    return kind(
        **{
            name: _frozen(row[name], inner)
            for name, inner in _inner_kinds(typing.cast(Any, kind)).items()
            if name in row
        }
    )


def _frozen(value: Any, kind: type[Record] | None) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_frozen(each, kind) for each in value)
    return built(kind, value) if kind and isinstance(value, dict) else value


@cache
def _inner_kinds(kind: Any) -> dict[str, Any]:
    def record_in(hint: Any) -> Any:
        return hint if is_dataclass(hint) else next(filter(None, map(record_in, typing.get_args(hint))), None)

    return {name: record_in(hint) for name, hint in typing.get_type_hints(kind).items()}


def _html(value: Any) -> str:
    if isinstance(value, Record):
        return value._repr_html_()
    if isinstance(value, Sequence) and not isinstance(value, str):
        if not (value and isinstance(value[0], Record)):
            return ", ".join(map(_html, value)) or "none"
        head = "".join(f"<th>{name}</th>" for name in vars(value[0]))
        rows = ("".join(f"<td>{_html(each)}</td>" for each in vars(row).values()) for row in value[:_ROWS_SHOWN])
        more = f"… and {len(value) - _ROWS_SHOWN:,} more" * (len(value) > _ROWS_SHOWN)
        return f"<table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>{more}"
    text = number(value) if value is None or isinstance(value, float) else str(value)
    # A notebook would typeset what stands between two dollar signs.
    shown = html.escape(inert(text[:_CHARACTERS_SHOWN])).replace("$", "<span>$</span>")
    return shown + "…" * (len(text) > _CHARACTERS_SHOWN)
