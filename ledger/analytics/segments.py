"""The folder that holds a projection's segments. Each is a folder of Parquet files, one for each table with rows.

A segment is published by rename, and a file's checksum, which covers the segment's name, is compared each time a query
needs it.
"""

import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from ledger.analytics import paced

# Some rows of each of a segment's tables.
Piece = dict[str, pa.Table]


class Unsound(OSError):
    """A segment is missing, or not as it was written."""


class Segments:
    def __init__(self, folder: Path, ledger: Path | None) -> None:
        self._folder, self._ledger = folder, ledger
        self._checksums: dict[str, dict[str, str | None]] = {}
        self._share_as_the_ledger()

    def has(self, segment: str) -> bool:
        """False too where the folder is another account's."""
        return os.access(self._folder / segment, os.F_OK)

    def is_writable(self) -> bool:
        with contextlib.suppress(OSError):
            self._make_folder()
        return os.access(self._folder, os.W_OK)

    def file(self, segment: str, name: str, folder: Path | None = None) -> pa.NativeFile | None:
        """None if the segment has no such rows."""
        folder = folder or self._folder / segment
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            if segment not in self._checksums:
                self._checksums[segment] = json.loads((folder / "checksums.json").read_text())
            expected = self._checksums[segment][name]
            if expected == _checksum(segment, name, ()):
                return None
            file = paced.held(folder / f"{name}.parquet")
            if expected == _checksum(segment, name, paced.chunks_of(file)):
                return file
        self._checksums.pop(segment, None)
        raise Unsound(segment)

    def write(
        self, segment: str, names: Collection[str], pieces: Iterable[Piece], options: Mapping[str, Any], wanted: str
    ) -> pa.NativeFile | None:
        """Each piece is a row group. Returns the `wanted` table's file."""
        import pyarrow.parquet as pq

        self._make_folder()
        with tempfile.TemporaryDirectory(dir=self._folder, prefix="building-") as scratch:
            (staging := Path(scratch) / "segment").mkdir()
            paths, writers = {name: staging / f"{name}.parquet" for name in names}, {}
            with contextlib.ExitStack() as opened:
                for name, table in (each for piece in pieces for each in piece.items()):
                    if name not in writers:
                        writers[name] = opened.enter_context(pq.ParquetWriter(paths[name], table.schema, **options))
                    writers[name].write_table(table)
            checksums = {
                name: _checksum(segment, name, paced.chunks_of(paced.held(path)) if name in writers else ())
                for name, path in paths.items()
            }
            (staging / "checksums.json").write_text(json.dumps(checksums))
            file = self.file(segment, wanted, staging)
            shutil.rmtree(self._folder / segment, ignore_errors=True)
            # Another process may publish the same segment at the same moment.
            with contextlib.suppress(OSError):
                staging.rename(self._folder / segment)
            return file

    def sweep(self, wanted: Collection[str], position: int) -> None:
        """Remove segments that larger ones have replaced, those of other code or ledgers, and abandoned builds."""
        with contextlib.suppress(OSError):
            for entry in self._folder.iterdir():
                parts = entry.name.split("-")
                # One that reaches past our position may belong to a reader that came later.
                ahead = len(parts) != 4 or not parts[2].isdigit() or int(parts[2]) > position
                if entry.name not in wanted and (not ahead or time.time() - entry.stat().st_mtime > 3600):
                    shutil.rmtree(entry, ignore_errors=True)

    def _make_folder(self) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._share_as_the_ledger()

    def _share_as_the_ledger(self) -> None:
        """The folder holds every message, so only those who may read the ledger's file may enter it."""
        with contextlib.suppress(OSError):
            folder, others = self._folder.stat(), 0
            if self._ledger:
                ledger = self._ledger.stat()
                others = ledger.st_mode & (0o066 if ledger.st_gid == folder.st_gid else 0o006)
            mode = folder.st_mode & 0o7700 | others | (others & 0o044) >> 2
            if mode != folder.st_mode & 0o7777:
                self._folder.chmod(mode)


def _checksum(segment: str, name: str, chunks: Iterable[bytes]) -> str:
    digest = xxhash.xxh3_128(seed=xxhash.xxh3_64_intdigest(f"{segment}/{name}".encode()))
    for chunk in chunks:
        digest.update(chunk)
    return f"{digest.hexdigest()}"
