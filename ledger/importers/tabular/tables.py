"""The rows of a table, as they are or through a DuckDB query in which the table is `source`."""

import glob
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger.buckets import on_disk, open_bytes
from ledger.errors import InputError
from ledger.events.record import well_formed
from ledger.files import read_text, scratch_folder, stream_lines
from ledger.importers.lines import Line, lines_of
from ledger.importers.tabular import sheets
from ledger.importers.tabular.columns import Row
from ledger.importers.tabular.delimited import is_delimited
from ledger.importers.tabular.queries import parse

if TYPE_CHECKING:
    import duckdb

_LINES_TO_TELL, _ROWS_TO_TELL = 1000, 20
# A query that keeps this column lets a bad row be reported by its line.
_LINE = "ledger_line"
# Every row is looked at for its types, and text that looks like a date stays text.
_JSON = "sample_size = -1, maximum_object_size = 300000000, dateformat = '%Y none', timestampformat = '%Y none'"
# Types that DuckDB finds in text all the same, and would write in its own way.
_RESPELT = re.compile(r"\b(UUID|TIME)(?=[,)\[]|$)")
_LONG_NUMBER = re.compile(r"\d{19}")


def is_parquet(path: Path) -> bool:
    try:
        with open_bytes(path) as file:
            return file.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def first_rows(path: Path, most: int = _ROWS_TO_TELL) -> Iterator[dict[str, Any]]:
    """Enough to tell its format by."""
    if is_delimited(path) and not is_parquet(path):
        return itertools.islice(sheets.rows_of(path), most)
    lines = rows_in(path, "FROM source LIMIT 20") if is_parquet(path) else lines_of(path, quiet=True)
    parsed = (line.parsed for line in itertools.islice(lines, _LINES_TO_TELL))
    return itertools.islice((row for row in parsed if isinstance(row, dict)), most)


def rows_in(path: Path, select: str | None = None) -> Iterator[Line]:
    """Lines that are not rows come first, since no query sees them."""
    parquet = is_parquet(path)
    sheet = is_delimited(path) and not parquet
    if select is None and not parquet and not sheet:
        yield from lines_of(path)
        return
    import duckdb

    with scratch_folder() as scratch:
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": str(scratch)}
        with duckdb.connect(config=settings) as db:
            db.execute("SET enable_progress_bar = false")
            query = parse(db, select or "FROM source")
            text = query.text
            try:
                if parquet:
                    file = _literal(on_disk(path))
                    db.execute(f"CREATE VIEW source AS FROM read_parquet({file}, hive_partitioning = false)")
                elif sheet:
                    text = yield from sheets.load(db, path, query, _LINE)
                else:
                    yield from _load_json(db, path, scratch / "source")
            except duckdb.Error as error:
                raise InputError(f"{path} is in an unknown format, or is damaged: {_first_line(error)}") from None
            try:
                yield from _answer(db, text, sheets.with_empty_reply if sheet else lambda row: row)
            except duckdb.Error as error:
                columns = ", ".join(name for name in db.table("source").columns if name != _LINE)
                raise InputError(f"Cannot query {path}, whose columns are {columns}: {_first_line(error)}") from None


def _load_json(db: "duckdb.DuckDBPyConnection", path: Path, clean: Path) -> Iterator[Line]:
    yield from _write_json_lines(path, clean)
    reader = f"read_json({_literal(clean)}, format = 'newline_delimited', {_JSON}"
    found = db.execute(f"SELECT column_name, column_type FROM (DESCRIBE FROM {reader}))").fetchall()
    if any(_RESPELT.search(kind) for _, kind in found):
        columns = ", ".join(f"{_quoted(name)}: {_quoted(_RESPELT.sub('VARCHAR', kind))}" for name, kind in found)
        reader += f", columns = {{{columns}}}"
    db.execute(f"CREATE VIEW source AS FROM {reader})")


def _write_json_lines(path: Path, clean: Path) -> Iterator[Line]:
    """As DuckDB can read them, however they were saved. Yields the lines that are left out."""
    opening = next((line.strip() for line in stream_lines(path) if line.strip()), "")
    lines: Iterator[Line] = lines_of(path)
    if opening.startswith("[") and (opening == "[" or opening[1:].lstrip().startswith("{")):
        try:
            listed = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None
        lines = (Line(number, json.dumps(row) + "\n") for number, row in enumerate(listed, 1))
    with clean.open("w", encoding="utf-8") as file:
        for line in lines:
            if isinstance(line.parsed, str):
                yield line
            else:
                file.write(
                    well_formed(json.dumps({**_with_every_digit(line), _LINE: line.number}, ensure_ascii=False)) + "\n"
                )


def _with_every_digit(line: Line) -> Any:
    """DuckDB would round a whole number that is past 64 bits, so it becomes text."""
    if not _LONG_NUMBER.search(line.raw):
        return line.parsed
    return json.loads(line.raw.lstrip("\ufeff"), parse_int=lambda text: int(text) if abs(int(text)) < 2**63 else text)


def _answer(db: "duckdb.DuckDBPyConnection", query: str, mend: Callable[[Row], Row]) -> Iterator[Line]:
    # A column with the row's name would be taken in its place.
    answer = db.execute(f"SELECT to_json(ledger_row) FROM (\n{query}\n) ledger_row")
    rows = (text for batch in iter(lambda: answer.fetchmany(64), []) for (text,) in batch)
    for number, text in enumerate(rows, 1):
        line = Line(number, text + "\n")
        if isinstance(row := line.parsed, dict):
            saved_at, mended = row.pop(_LINE, None), mend(row)
            if saved_at is not None or mended is not row:
                line = Line.of(saved_at or number, mended)
        yield line


def _literal(path: Path) -> str:
    return _quoted(glob.escape(str(path)))


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
