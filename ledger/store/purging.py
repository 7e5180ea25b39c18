"""Removes an erased blob's old bytes from the database's files, by rewriting them.

The database notes how many erased blobs the last rewrite covered. So one that was interrupted is made again, and
none is made needlessly.
"""

import time

import sqlalchemy as sa

from ledger.errors import LedgerError
from ledger.store.database import Database

# A rewrite keeps every old row that a transaction, a standby or a replication slot might still read.
_IS_STILL_READ = """
SELECT max(age(oldest)) >= age(CAST(:erased AS xid)) FROM (
    SELECT backend_xmin FROM pg_stat_activity
    WHERE usesysid IS NOT NULL AND coalesce(datname = current_database(), true)
    UNION ALL SELECT xmin FROM pg_replication_slots
) AS readers (oldest)
"""
# PostgreSQL only warns when it skips a table. A rewrite moves this mark up to the oldest reader.
_IS_REWRITTEN = "SELECT age(relfrozenxid) < age(CAST(:erased AS xid)) FROM pg_class WHERE oid = 'blobs'::regclass"
_LOCK_SECONDS = 5
_STILL_THERE = "The text is erased, but its old bytes are still in the database's files"


def purge(database: Database, erased: int) -> None:
    """`erased` is how many blobs are empty by now."""
    with database.reading() as connection:
        if database.path is None:
            _purge_postgresql(connection.execution_options(isolation_level="AUTOCOMMIT"), erased, database.patience)
        else:
            with database.locked():
                _purge_sqlite(connection, erased)


def _purge_sqlite(connection: sa.Connection, erased: int) -> None:
    """Old bytes stay in the log, and moving a row to another page can leave a copy behind."""
    run = connection.exec_driver_sql
    if run("PRAGMA user_version").scalar() == erased:
        return
    run("PRAGMA temp_store = FILE")
    run("VACUUM")
    run("PRAGMA temp_store = MEMORY")
    if run("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
        raise _held_by("a reader")
    run(f"PRAGMA user_version = {erased:d}")


def _purge_postgresql(connection: sa.Connection, erased: int, patience: float) -> None:
    """Plain VACUUM leaves a dead row's bytes in its page, and the planner's statistics hold samples of the blobs."""
    run, note = connection.exec_driver_sql, f"Purged of {erased:d} erased blobs"
    if run("SELECT obj_description('blobs'::regclass, 'pg_class')").scalar() == note:
        return
    run("ANALYZE blobs")
    after = {"erased": str(run("SELECT txid_current()").scalar_one() % 2**32)}
    deadline = time.monotonic() + patience
    while connection.scalar(sa.text(_IS_STILL_READ), after):
        if time.monotonic() > deadline:
            raise _held_by("an older transaction, a standby or a replication slot")
        time.sleep(0.05)
    # Every writer would queue behind a lock that is waited for. The pool must not get this setting back.
    connection.detach()
    run(f"SET lock_timeout = {max(1, round(1000 * min(patience, _LOCK_SECONDS)))}")
    try:
        run("VACUUM FULL blobs, pg_catalog.pg_statistic")
    except sa.exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != "55P03":
            raise
        raise _held_by("a transaction") from None
    if not connection.scalar(sa.text(_IS_REWRITTEN), after):
        raise LedgerError(f"{_STILL_THERE}. Run this again as the ledger's owner.")
    run(f"COMMENT ON TABLE blobs IS '{note}'")


def _held_by(reader: str) -> LedgerError:
    return LedgerError(f"{_STILL_THERE}, where {reader} holds them. Run this again when that has ended.")
