"""A blob's three forms: a zstd frame; `start:length` within another blob that is a frame; or empty, once redacted.

In the table `blobs`, `hash` is the SHA-256 of the text as UTF-8, with lone surrogates kept. `data` has one of those
forms, and `within` is the other blob's hash, or NULL. A blob and the event that names it share a transaction.
"""

import hashlib
import threading
from collections.abc import Collection
from typing import Any, NamedTuple

import zstandard

from ledger.store.database import Database
from ledger.store.rows import select_in

REDACTED = "[redacted]"
_threads = threading.local()


def compress(data: bytes) -> bytes:
    if not hasattr(_threads, "compressor"):
        _threads.compressor = zstandard.ZstdCompressor(level=3)
    return bytes(_threads.compressor.compress(data))


def decompress(frame: bytes) -> bytes:
    return zstandard.ZstdDecompressor().decompress(frame)


class BlobRow(NamedTuple):
    hash: str
    within: str | None
    data: bytes


def blob_rows(database: Database, hashes: Collection[str]) -> dict[str, Any]:
    select = "SELECT hash, within, data FROM blobs WHERE hash"
    found = database.read(lambda connection: select_in(connection, select, hashes)) if hashes else ()
    return {row[0]: BlobRow(*row) for row in found}


def unpack(database: Database, rows: dict[str, Any]) -> dict[str, bytes | None]:
    """Each blob's bytes, or None if it has been emptied. One that does not match its name is left out."""
    outer = {**blob_rows(database, {row.within for row in rows.values() if row.within} - rows.keys()), **rows}
    decompressor, found = zstandard.ZstdDecompressor(), dict[str, bytes | None]()
    for name, row in rows.items():
        _, within, stored = row
        if not stored and within is None:
            found[name] = None
            continue
        try:
            frame = outer[within].data if within else stored
            # A damaged header could ask for any amount of memory.
            if zstandard.frame_content_size(frame) > 2**30:
                continue
            data = decompressor.decompress(frame, allow_extra_data=False)
            if within:
                start, length = map(int, stored.split(b":"))
                data = data[start : start + length]
        except (zstandard.ZstdError, KeyError, TypeError, ValueError):
            continue
        if hashlib.sha256(data).hexdigest() == name:
            found[name] = data
    return found
