"""Erasing one blob. An event says so first, and the database's guard allows the change only then."""

import re

import sqlalchemy as sa

from ledger.errors import InputError, LedgerError
from ledger.events import BlobRedacted
from ledger.store.blobs import blob_rows, compress, unpack
from ledger.store.rows import blobs
from ledger.store.store import Store


def redact(store: Store, name: str, reason: str) -> int:
    """Returns how many other blobs were kept within this one. Killed, it is finished by running it again."""
    store.require()
    if not re.fullmatch("[0-9a-f]{64}", name) or not blob_rows(store.database, [name]):
        raise InputError(f"There is no blob {name!r}. Give a whole hash from the view `texts`.")
    _require_allowed(store)
    store.append([BlobRedacted(blob=name, reason=reason)], keep_first=True)
    return erase(store, name)


def erase(store: Store, name: str) -> int:
    database = store.database
    with database.writing() as connection:
        if database.path:
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
        inner = {row.hash: row for row in connection.execute(sa.select(blobs).where(blobs.c.within == name))}
        found = unpack(database, inner)
        for other in inner:
            if (data := found.get(other)) is None:
                raise LedgerError(f"The blob {other} in {database.name} is damaged. Run `ledger verify`.")
            connection.execute(blobs.update().where(blobs.c.hash == other).values(within=None, data=compress(data)))
        connection.execute(blobs.update().where(blobs.c.hash == name).values(within=None, data=b""))
    # The old bytes stay in SQLite's log, or in PostgreSQL's dead row, until this.
    with database.reading() as connection:
        if database.path is None:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM blobs")
        else:
            with database.locked():
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise LedgerError(
                        "The blob is erased, but a reader holds its old bytes in the log. Run this again."
                    )
    return len(inner)


def _require_allowed(store: Store) -> None:
    """So that a role which can only append does not announce a redaction that it cannot make."""
    if (
        not store.database.path
        and not store.database.rows(sa.text("SELECT has_table_privilege('blobs', 'UPDATE')"))[0][0]
    ):
        raise LedgerError("This role may not update blobs. Redact as the ledger's owner.")
