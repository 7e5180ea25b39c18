"""A user's files: reading text however their editor or platform saved it, and where the cache is."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ledger.errors import InputError

_GZIP = b"\x1f\x8b"
# UTF-32 first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, *, anything: bool = False) -> str:
    """The text, without a byte-order mark and with plain newlines. It may be UTF-8, UTF-16 or gzipped.

    With `anything`, no content is refused: a file may be empty, and bytes that are not text become lone surrogates.
    """
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        text = _decode(gzip.decompress(raw) if raw.startswith(_GZIP) else raw)
    except (UnicodeError, OSError, EOFError, zlib.error) as error:
        if not anything:
            raise InputError(f"Cannot read {path}: {_cause(error)}") from None
        text = raw.decode("utf-8", "surrogateescape")
    if not text.strip() and not anything:
        raise InputError(f"{path} is empty.")
    if text.startswith("version https://git-lfs.github.com/spec/") and not anything:
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def stream_lines(path: Path) -> Iterator[str]:
    """The same, a line at a time. Bytes that are not text become lone surrogates. Damage further on is an EOFError."""
    try:
        with path.open("rb") as file:
            stream: io.BufferedReader | gzip.GzipFile = (
                gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
            )
            encoding = _encoding(stream.peek(4)[:4]) or "utf-8-sig"
            errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
            yield from io.TextIOWrapper(stream, encoding, errors)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise EOFError(_cause(error)) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def is_plain_utf8(opening: bytes) -> bool:
    return not opening.startswith(_GZIP) and _encoding(opening[:4]) is None


def cache_folder() -> Path:
    return Path(os.environ.get("LEDGER_CACHE") or platformdirs.user_cache_dir("rollout-ledger")).resolve()


def _encoding(opening: bytes) -> str | None:
    # Without a mark, UTF-16 shows in the zero bytes beside its first characters.
    unmarked = {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get("".join("x" if byte else "0" for byte in opening))
    return next((name for mark, name in _MARKS if opening.startswith(mark)), unmarked)


def _decode(data: bytes) -> str:
    return data.decode(_encoding(data[:4]) or "utf-8").lstrip("\ufeff")


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        line = error.object[: error.start].count(b"\n") + 1
        return f"line {line} is not {error.encoding.upper()} text. Save the file as UTF-8."
    return f"it is damaged gzip data ({error})."
