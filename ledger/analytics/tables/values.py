"""The types of the projection's columns, and how a value becomes one."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ledger import events as ev
from ledger.events.encoding import canonical_json, fields_with_blobs
from ledger.events.record import derive_id, well_formed

TEXT, INT, REAL, FLAG, TIME = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")
WORDS = pa.list_(TEXT)
# The first half of a SHA-256. DuckDB joins these much faster than text.
KEY = pa.uuid()
Row = dict[str, Any]
# A column takes the event's field of the same name, unless the rows that its type derives say otherwise.
Columns = dict[str, dict[str, pa.DataType]]
Derived = dict[str, Callable[[Any], Iterable[Row]]]


def struct(**fields: pa.DataType) -> pa.DataType:
    return pa.struct(list(fields.items()))


def key_of(hash_: str) -> bytes:
    return bytes.fromhex(hash_[:32])


def small_key(hash_: str) -> int:
    """For detectors and parts, of which a ledger has few."""
    return int(hash_[:15], 16)


@lru_cache(1024)
def part_key(run_id: str, part: str | None) -> int:
    return small_key(derive_id(run_id, part or ""))


def json_text(value: Any) -> str | None:
    """JSON that DuckDB can parse, which a lone surrogate's escape is not."""
    if value is None:
        return None
    text = canonical_json(value)
    return canonical_json(_without_surrogates(value)) if "\\ud" in text else text


def finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def fields_of(record: Any) -> Row:
    fields: Row = record.__dict__.copy()
    for name in fields_with_blobs(record.__class__):
        if type(fields[name]) is ev.Blob:
            fields[name] = fields[name].hash
    return fields


def to_table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    try:
        return pa.Table.from_pylist(rows, schema)
    except (UnicodeError, OverflowError, pa.ArrowInvalid):
        return pa.Table.from_pylist(_without_surrogates(rows, widest=2**63), schema)


def _without_surrogates(value: Any, widest: float = math.inf) -> Any:
    """Also NULL for each integer that is too wide for a column."""
    if isinstance(value, dict):
        return {_without_surrogates(k): _without_surrogates(item, widest) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item, widest) for item in value]
    if isinstance(value, int) and abs(value) >= widest:
        return None
    return well_formed(value) if isinstance(value, str) else value
