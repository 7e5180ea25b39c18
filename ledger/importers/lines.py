"""JSON Lines, a batch at a time, however the file was saved."""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ledger.errors import InputError
from ledger.files import LONGEST_LINE, Overlong, read_text, stream_lines
from ledger.parallel import batches_of

log = logging.getLogger("ledger")
_BATCH_LINES, _BATCH_CHARACTERS = 256, 4 * 2**20
# What a row that is shaped in some unforeseen way can raise. That costs the row, not the file.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError, InputError)


@dataclass(frozen=True)
class Line:
    number: int
    # With its line ending, if it has one.
    raw: str

    @classmethod
    def of(cls, number: int, row: dict[str, Any]) -> "Line":
        """For a row that was never a line."""
        line = cls(number, "")
        line.__dict__["parsed"] = row
        return line

    @classmethod
    def unreadable(cls, number: int, text: str, why: str) -> "Line":
        """For one that was never meant as JSON."""
        line = cls(number, text)
        line.__dict__["parsed"] = why
        return line

    @property
    def text(self) -> str:
        return self.raw.rstrip("\r\n") or json.dumps(self.parsed, default=str)

    @property
    def size(self) -> int:
        """A row that was never a line is taken for a long one."""
        return len(self.raw) or 2**17

    @property
    def whole(self) -> bool:
        return self.raw.endswith("\n") or isinstance(self.parsed, dict)

    @cached_property
    def parsed(self) -> dict[str, Any] | str:
        """The object, or else why there is none."""
        if isinstance(self.raw, Overlong):
            return f"it is longer than {LONGEST_LINE:,} characters"
        if not self.raw.isascii() and not _encodes(self.raw):
            return "it is not UTF-8 text"
        try:
            # Files that were joined have a mark in the middle.
            value = json.loads(self.raw.lstrip("\ufeff"))
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            return f"it is not valid JSON ({cause})" if self.raw.endswith("\n") else "it is cut off"
        return value if isinstance(value, dict) else "it is not a JSON object"


def _encodes(text: str) -> bool:
    try:
        return bool(text.encode())
    except UnicodeEncodeError:
        return False


def lines_of(path: Path, *, quiet: bool = False) -> Iterator[Line]:
    """Blank lines are passed over. A compressed stream that is damaged ends at the damage."""
    number = 0
    try:
        for number, raw in enumerate(stream_lines(path), 1):
            if not raw.isspace():
                yield Line(number, raw)
    except EOFError as error:
        if not quiet:
            log.warning("%s cannot be read after line %d: %s", path, number, error)


def batches(lines: Iterable[Line]) -> Iterator[list[Line]]:
    return batches_of(lines, lambda line: len(line.raw), _BATCH_CHARACTERS, _BATCH_LINES)


def why_misshapen(error: Exception) -> str:
    from pydantic import ValidationError

    from ledger.events.record import describe_invalid

    cause = describe_invalid(error) if isinstance(error, ValidationError) else str(error)
    return (
        cause.removesuffix(".")
        if type(error) in (ValueError, InputError)
        else f"it is not shaped as expected ({cause[:200]})"
    )


def settings_in(*candidates: Path, quiet: bool = False) -> dict[str, Any] | None:
    """The first of these JSON files that exists, plain or gzipped. One that cannot be read costs only itself."""
    warn = log.debug if quiet else log.warning
    for path in (file for plain in candidates for file in (plain, Path(f"{plain}.gz")) if file.is_file()):
        try:
            settings = json.loads(read_text(path))
            if isinstance(settings, dict):
                return settings
            warn("Left out %s: it is not a JSON object.", path)
        except InputError as error:
            warn("%s It is left out.", error)
        except (ValueError, RecursionError) as error:
            warn("Left out %s: it is not valid JSON (%s).", path, error)
    return None
