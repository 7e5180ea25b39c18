"""Rows as CSV, JSON or JSON Lines, and a file that appears only once it is whole."""

import csv
import datetime
import itertools
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ledger.audit.records import Records
from ledger.buckets import uploaded, url_of
from ledger.errors import InputError, LedgerError
from ledger.files import scratch_folder
from ledger.transcripts.display import inert

if TYPE_CHECKING:
    import pyarrow as pa

    from ledger.store import Store

Row = Sequence[Any]


def write_rows(file: IO[str], columns: Sequence[str], rows: Iterable[Row], format: str) -> None:
    """`format` is csv, json or jsonl."""
    names = distinct(columns)
    if format == "csv":
        write_csv(file, itertools.chain([names], rows))
        return
    objects = (json.dumps(plain(dict(zip(names, row, strict=True)))) for row in rows)
    if format == "jsonl":
        file.writelines(f"{each}\n" for each in objects)
        return
    separator = "["
    for each in objects:
        file.write(f"{separator}\n{each}")
        separator = ","
    file.write("[]\n" if separator == "[" else "\n]\n")


def write_csv(file: IO[str], rows: Iterable[Row]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_csv_field, row) for row in rows)


def tuples_in(result: "pa.RecordBatchReader") -> Iterator[Row]:
    return (row for batch in result for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))


def distinct(columns: Sequence[str]) -> list[str]:
    """A join can give two columns one name, and an object would keep only the second."""
    names: list[str] = []
    for column in columns:
        candidates = itertools.chain([column], (f"{column}_{n}" for n in itertools.count(1)))
        names.append(next(name for name in candidates if name not in names))
    return names


def plain(value: Any) -> Any:
    """As strict JSON can hold it. NaN and the infinities become their names."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Records):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if isinstance(value, float) else str(value)


def _csv_field(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, list | dict | bool):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet would run text that starts like a formula.
    return inert(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)


@contextmanager
def replacing(path: Path, store: "Store") -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole."""
    if url := url_of(path):
        with scratch_folder() as folder, uploaded(url, folder) as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    if store.database.path and str(target) in (f"{store.database.path}{end}" for end in ("", "-wal", "-shm")):
        raise InputError(f"{path} is the ledger itself. Write to another file.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe is written to, never replaced.
            yield path
            return
        # Nor is a link, such as /dev/stdout when that leads to a file.
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(beside=target) as folder:
            partial = folder / target.name
            if path.exists():
                # A file that was made private stays so.
                partial.touch(path.stat().st_mode & 0o777 | 0o600)
            yield partial
            partial.replace(target)
    except OSError as error:
        raise LedgerError(f"Cannot write {path}: {error.strerror or error}.") from None
