"""A user's files: reading text however their editor or platform saved it, and where the cache is."""

import io
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from ledger.buckets import open_bytes
from ledger.errors import InputError, LedgerError

LONGEST_LINE = 256 * 2**20
_PIECE = 4 * 2**20


class Overlong(str):
    """The start of a line that has more than LONGEST_LINE characters."""


def read_text(path: Path, *, anything: bool = False) -> str:
    """The text, without a byte-order mark and with plain newlines. It may be UTF-8, 16 or 32, and compressed.

    With `anything`, no content is refused: a file may be empty, and bytes that are not text become lone surrogates.
    """
    try:
        with _opened(path) as (stream, encoding):
            raw = stream.read()
        text = raw.decode(encoding).lstrip("\ufeff")
    except (UnicodeDecodeError, EOFError) as error:
        if not anything:
            raise InputError(f"Cannot read {path}: {_cause(error)}") from None
        if isinstance(error, EOFError):
            with open_bytes(path) as file:
                raw = file.read()
        text = raw.decode("utf-8", "surrogateescape")
    if not text.strip() and not anything:
        raise InputError(f"{path} is empty.")
    if text.startswith("version https://git-lfs.github.com/spec/") and not anything:
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def stream_lines(path: Path) -> Iterator[str]:
    """The same, a line at a time. Bytes that are not text become lone surrogates. Damage further on is an EOFError."""
    with _opened(path) as (stream, encoding):
        text = io.TextIOWrapper(stream, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
        while line := text.readline(_PIECE):
            yield line if len(line) < _PIECE or line.endswith("\n") else _long_line(line, text)


def _long_line(start: str, text: io.TextIOWrapper) -> str:
    """It waits on disk until it is known to fit, so that one which does not costs no memory."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogatepass", newline="") as waiting:
        piece, length = start, 0
        while piece:
            length += len(piece)
            if length <= LONGEST_LINE:
                waiting.write(piece)
            piece = "" if piece.endswith("\n") else text.readline(_PIECE)
        waiting.seek(0)
        return waiting.read() if length <= LONGEST_LINE else Overlong(start[:1000] + "\n")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, str]]:
    from xopen import xopen

    try:
        file = open_bytes(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with file, io.BufferedReader(xopen(file, "rb", threads=0)) as stream:  # type: ignore[type-var]
            yield stream, json.detect_encoding(stream.peek(4)[:4])
    except LedgerError:
        raise
    # Each decompressor has an error of its own.
    except Exception as error:
        raise EOFError(f"it is damaged gzip, zstd, xz or bzip2 data ({error}).") from None


def is_plain_utf8(opening: bytes) -> bool:
    return not opening.startswith(b"\x1f\x8b") and json.detect_encoding(opening[:4]).startswith("utf-8")


@contextmanager
def scratch_folder(*, beside: Path | None = None, outlasts_children: bool = False) -> Iterator[Path]:
    """A private folder. Another process removes it once their pipe closes, so it goes even if this one is killed."""
    made = tempfile.mkdtemp(prefix=".ledger-", dir=beside.parent) if beside else tempfile.mkdtemp(prefix="ledger-")
    folder, owner, remove = Path(made).resolve(), os.getpid(), 'read _ <&3; rm -rf -- "$0"'
    command = ["sh", "-c", f"exec 3<&0; ({remove}) &" if outlasts_children else f"exec 3<&0; {remove}", str(folder)]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **quiet) as remover:
            try:
                yield folder
            finally:
                # A forked child may hold the pipe open.
                remover.kill()
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


def cache_folder() -> Path:
    return Path(os.environ.get("LEDGER_CACHE") or platformdirs.user_cache_dir("rollout-ledger")).resolve()


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        line = error.object[: error.start].count(b"\n") + 1
        return f"line {line} is not {error.encoding.upper()} text. Save the file as UTF-8."
    return str(error)
