"""The types of the projection's columns, and how a value becomes one."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ledger.events.encoding import canonical_json
from ledger.events.record import derive_id, well_formed

TEXT, INT, REAL, FLAG, TIME = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")
WORDS = pa.list_(TEXT)
# The first half of a SHA-256. DuckDB joins these much faster than text.
KEY = pa.uuid()
Row = dict[str, Any]
# A column takes the event's field of the same name.
Columns = dict[str, dict[str, pa.DataType]]
# By type, what adds to an event's fields or changes them. It returns rows only if the event is not itself one.
Derived = dict[str, Callable[[Row], list[Row] | None]]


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


def to_table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    # Arrow reads dicts into no extension type.
    plain = pa.struct([field.with_type(KEY.storage_type) if field.type == KEY else field for field in schema])
    try:
        array = pa.array(rows, plain)
    except (UnicodeError, OverflowError, pa.ArrowInvalid):
        array = pa.array(_without_surrogates(rows, widest=2**63), plain)
    columns = (pa.ExtensionArray.from_storage(KEY, c) if c.type == KEY.storage_type else c for c in array.flatten())
    return pa.Table.from_arrays(list(columns), schema=schema)


def _without_surrogates(value: Any, widest: float = math.inf) -> Any:
    """Also NULL for each integer that is too wide for a column."""
    if isinstance(value, dict):
        return {_without_surrogates(k): _without_surrogates(item, widest) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item, widest) for item in value]
    if isinstance(value, int) and abs(value) >= widest:
        return None
    return well_formed(value) if isinstance(value, str) else value
