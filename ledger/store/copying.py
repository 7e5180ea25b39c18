"""Copying a ledger, row for row, so that every position and hash stays the same."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ledger.errors import InputError, LedgerError
from ledger.events import BlobRedacted
from ledger.store.blobs import blob_rows, compress, unpack
from ledger.store.redaction import erase
from ledger.store.rows import GENESIS, StoredEvent, blobs, events, insert
from ledger.store.store import Store
from ledger.store.verify import link_problem, pages, seal_of


@dataclass(frozen=True)
class CopySummary:
    destination: str
    copied: int
    events: int
    seal: str


def copy(source: Store, destination: Store, progress: Callable[[int, int], None]) -> CopySummary:
    """Only what the destination lacks. Each page is checked, then written whole, so a copy that is killed resumes."""
    source.require()
    if source.database.location == destination.database.location:
        raise InputError("The source and the destination are the same ledger.")
    head, start = source.head(), destination.head()
    previous = destination.at([start])[start].hash if start else GENESIS
    if start and (start > head or start not in (ends := source.at([start])) or ends[start].hash != previous):
        raise InputError(
            f"{destination.database.name} is not an earlier copy of {source.database.name}: it has other events. "
            "Copy into an empty ledger."
        )
    destination.migrate()
    done = start
    for page in pages(source, start, head):
        for position, row in enumerate(page, done + 1):
            if problem := link_problem(row, position, previous):
                raise LedgerError(f"{source.database.name} is damaged at position {position}: {problem}.")
            previous = row.hash
        named = {name for row in page for name in StoredEvent(row).blob_hashes}
        new_blobs = _blobs(source, destination, named)
        destination.database.patiently(lambda: _write(destination, page, new_blobs))  # noqa: B023
        done = page[-1].position
        progress(done - start, head - start)
    erase(destination, {redaction.blob for redaction in destination.all(BlobRedacted)})
    return CopySummary(destination.database.name, done - start, done, seal_of(done, previous))


def _blobs(source: Store, destination: Store, named: set[str]) -> list[tuple[Any, ...]]:
    rows = blob_rows(source.database, named - blob_rows(destination.database, named).keys())
    found = unpack(source.database, rows)
    # It raises for one that is damaged, or empty with no event to say why.
    source.texts([name for name in named if name in rows and found.get(name) is None])
    if lost := named - rows.keys() - blob_rows(destination.database, named - rows.keys()).keys():
        source.texts(lost)
    outer = {**blob_rows(destination.database, {row.within for row in rows.values() if row.within}), **rows}
    copied = []
    for name, row in rows.items():
        whole = row.within is None or (row.within in outer and outer[row.within].data and not outer[row.within].within)
        copied.append(tuple(row) if whole else (name, None, compress(found[name] or b"")))
    return copied


def _write(destination: Store, page: list[Any], new_blobs: list[tuple[Any, ...]]) -> None:
    with destination.database.writing() as connection:
        last = connection.execute(
            sa.select(events.c.position, events.c.hash).order_by(events.c.position.desc()).limit(1)
        ).first()
        # The commit may have got through just before the connection was lost.
        if last and last.hash == page[-1].hash:
            return
        if (last.position if last else 0) != page[0].position - 1:
            raise LedgerError(f"Something else wrote to {destination.database.name} during the copy.")
        insert(connection, blobs, new_blobs)
        insert(connection, events, page)
