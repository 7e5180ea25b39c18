"""JSON Lines, a batch at a time, however the file was saved."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ledger.errors import InputError
from ledger.files import read_text, stream_lines

log = logging.getLogger("ledger")
_BATCH_LINES, _BATCH_CHARACTERS = 256, 4 * 2**20
# What a row that is shaped in some unforeseen way can raise. That costs the row, not the file.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


@dataclass(frozen=True)
class Line:
    number: int
    # With its line ending, if it has one.
    raw: str

    @property
    def text(self) -> str:
        return self.raw.rstrip("\r\n")

    @property
    def whole(self) -> bool:
        return self.raw.endswith("\n") or isinstance(self.parsed, dict)

    @cached_property
    def parsed(self) -> dict[str, Any] | str:
        """The object, or else why there is none."""
        if not self.raw.isascii() and re.search("[\udc80-\udcff]", self.raw):
            return "it is not UTF-8 text"
        try:
            # Files that were joined have a mark in the middle.
            value = json.loads(self.raw.lstrip("\ufeff"))
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            return f"it is not valid JSON ({cause})" if self.raw.endswith("\n") else "it is cut off"
        return value if isinstance(value, dict) else "it is not a JSON object"


def lines_of(path: Path, *, quiet: bool = False) -> Iterator[Line]:
    """Blank lines are passed over. A gzip stream that is damaged ends at the damage."""
    number = 0
    try:
        for number, raw in enumerate(stream_lines(path), 1):
            if raw.strip():
                yield Line(number, raw)
    except EOFError as error:
        if not quiet:
            log.warning("%s cannot be read after line %d: %s", path, number, error)


def batches(lines: Iterable[Line]) -> Iterator[list[Line]]:
    batch, size = list[Line](), 0
    for line in lines:
        batch.append(line)
        size += len(line.raw)
        if len(batch) == _BATCH_LINES or size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def why_misshapen(error: Exception) -> str:
    from pydantic import ValidationError

    from ledger.events.record import describe_invalid

    cause = describe_invalid(error) if isinstance(error, ValidationError) else str(error)
    return cause if type(error) is ValueError else f"it is not shaped as expected ({cause[:200]})"


def settings_in(*candidates: Path) -> dict[str, Any] | None:
    """The first of these JSON files that exists, plain or gzipped. One that cannot be read costs only itself."""
    for path in (file for plain in candidates for file in (plain, Path(f"{plain}.gz")) if file.is_file()):
        try:
            settings = json.loads(read_text(path))
            if isinstance(settings, dict):
                return settings
            log.warning("Left out %s: it is not a JSON object.", path)
        except InputError as error:
            log.warning("%s It is left out.", error)
        except (ValueError, RecursionError) as error:
            log.warning("Left out %s: it is not valid JSON (%s).", path, error)
    return None
