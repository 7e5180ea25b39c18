"""Where a ledger is, and how to connect to it and lock it."""

import logging
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from ledger.errors import InputError, LedgerError
from ledger.store.mounts import network_file_system

T = TypeVar("T")
log = logging.getLogger("ledger")
# "rollout" in ASCII: the advisory lock that every PostgreSQL writer takes.
_WRITE_LOCK = 0x726F6C6C6F7574
# Ids are random, so appends touch index pages all over the file: hence a larger cache, and fewer checkpoints. With
# triggers, an INSERT of many rows keeps a journal of its own, which need not be on disk.
SQLITE_SETTINGS = """
PRAGMA synchronous = FULL; PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 4000; PRAGMA temp_store = MEMORY
"""
_IN_A_BUCKET = re.compile("(sqlite:/+)?(s3a?|gs|gcs|az|abfss?|oss|r2|hf):/")
_ADDRESSES = "Give a file's path, sqlite:///PATH or postgresql://USER@HOST/DATABASE."


class _Outage(LedgerError):
    """The disk or the server failed in a way that may pass."""


class Unreadable(LedgerError):
    """What the database holds cannot be read back: a page is corrupt, or a text is not UTF-8."""


class Database:
    """One SQLite file or PostgreSQL database. Making this object touches neither."""

    def __init__(self, location: str | os.PathLike[str] | None) -> None:
        if location is None:
            location = os.environ.get("LEDGER_URL") or "ledger.db"
        if not isinstance(location, str | os.PathLike):
            raise InputError(f"A ledger's address cannot be a {type(location).__name__}. {_ADDRESSES}")
        target = _parse(os.fspath(location))
        # For a child process. It may hold a password.
        self.location = str(target) if isinstance(target, Path) else os.fspath(location)
        self.patience = _retry_seconds()
        self._has_written = False
        self._down_since: float | None = None
        self._file_lock: Any = None
        self.path = target if isinstance(target, Path) else None
        if isinstance(target, Path):
            self.name = str(target)
            self._engine = sa.create_engine(
                "sqlite://", creator=lambda: _connect_sqlite(target), poolclass=sa.QueuePool, max_overflow=-1
            )
        else:
            # Safe to print: a password may be in the query as well as in its usual place.
            self.name = f"postgresql://{target.host or ''}{f':{target.port}' if target.port else ''}"
            self.name += f"/{target.database or ''}"
            self._engine = sa.create_engine(
                target.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **target.query}),
                isolation_level="READ COMMITTED",
                pool_pre_ping=True,
            )

    def patiently(self, work: Callable[[], T]) -> T:
        """Try again through an outage. Before a first write there is no run to save, so the error comes at once."""
        pause = 0.05
        while True:
            try:
                return work()
            except _Outage as error:
                if not self._has_written:
                    raise
                # One clock for the whole outage, so that each waiting append does not wait it out again.
                if self._down_since is None:
                    self._down_since = time.monotonic()
                    log.warning("%s Trying again for %g s.", error, self.patience)
                left = self._down_since + self.patience - time.monotonic()
                if left <= 0:
                    raise LedgerError(
                        f"{error} Gave up after {self.patience:g} s ($LEDGER_RETRY_SECONDS). "
                        "Every event that was acknowledged is safe."
                    ) from None
                self._engine.dispose()
                time.sleep(min(pause, left))
                pause = min(2 * pause, 2)

    def rows(self, query: Any) -> list[Any]:
        return self.read(lambda connection: list(connection.execute(query).all()))

    def read(self, work: Callable[[sa.Connection], T]) -> T:
        def attempt() -> T:
            with self.reading() as connection:
                return work(connection)

        return self.patiently(attempt)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A durable transaction that no other writer overlaps, so positions follow commit order."""
        if self.path is None:
            with self._explained(), self._engine.begin() as connection:
                connection.exec_driver_sql(
                    f"SELECT pg_advisory_xact_lock({_WRITE_LOCK}), set_config('synchronous_commit', 'on', true)"
                )
                yield connection
        else:
            with self._explained(), self.locked(), self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        self._has_written, self._down_since = True, None

    def locked(self) -> Any:
        """SQLite's own busy handler sleeps far too long. The lock also keeps a checkpoint, which runs inside COMMIT,
        apart from other processes' writes: before SQLite 3.51.3 the two can race.
        """
        if self._file_lock is None:
            from filelock import FileLock

            self._require_local()
            self._file_lock = FileLock(f"{self.path}.lock")
        return self._file_lock.acquire(poll_interval=0.002)

    def _require_local(self) -> None:
        if self.path and (kind := network_file_system(self.path)):
            raise InputError(
                f"{self.name} is on a network file system ({kind}), where SQLite can lose or corrupt writes. "
                "Keep the file on a local disk, or use PostgreSQL: --ledger postgresql://USER@HOST/DATABASE."
            )

    def prepare_new(self) -> None:
        """Make an empty database ready for the first migration."""
        if self.path is None:
            return
        self._require_local()
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Only its owner may read a new ledger. SQLite gives its side files the same mode.
            with suppress(FileExistsError):
                self.path.touch(0o600, exist_ok=False)
            with self.locked():
                connection = sqlite3.connect(self.path, timeout=60)
                try:
                    # A row of timing samples, or a compressed kernel, would leave half of a 4 KiB page empty.
                    connection.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
                finally:
                    connection.close()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error, OSError) as error:
            original = error.orig if isinstance(error, DBAPIError) else error
            cause = " ".join(str(original).split())
            if cause == "file is not a database":
                raise InputError(f"{self.name} is not a ledger: it is not a SQLite database.") from None
            # Both drivers use the DB-API's names. 25006 is a PostgreSQL server that has become a standby.
            passing = (
                isinstance(error, OSError)
                or getattr(original, "sqlstate", None) == "25006"
                or any(kind.__name__ in ("OperationalError", "InterfaceError") for kind in type(original).__mro__)
            )
            message = f"Cannot use the ledger at {self.name}: {cause.removesuffix('.')}."
            if _is_damage(original):
                raise Unreadable(message) from None
            raise (_Outage if passing else LedgerError)(message) from None


def _is_damage(error: BaseException | None) -> bool:
    if (code := getattr(error, "sqlite_errorcode", None)) is not None:
        return bool(code & 0xFF == sqlite3.SQLITE_CORRUPT)
    # Python's driver gives no code for text that it cannot decode. The others are PostgreSQL's, for corrupt files.
    return isinstance(error, sqlite3.OperationalError) or getattr(error, "sqlstate", None) in ("XX001", "XX002")


def _retry_seconds() -> float:
    given = os.environ.get("LEDGER_RETRY_SECONDS") or "60"
    if not given.replace(".", "", 1).isdecimal():
        raise InputError(f"$LEDGER_RETRY_SECONDS is a number of seconds, not {given!r}.")
    return float(given)


def _parse(location: str) -> Path | sa.URL:
    if _IN_A_BUCKET.match(location):
        raise InputError(
            "A ledger cannot be kept in a bucket, where SQLite cannot lock its file. Keep it on a disk, or in "
            "PostgreSQL if machines are to share it: postgresql://USER@HOST/DATABASE."
        )
    if "://" in location:
        try:
            url = sa.make_url(location)
        except (ArgumentError, ValueError):
            raise InputError(f"The ledger's address is not a valid URL. {_ADDRESSES}") from None
        backend = url.get_backend_name()
        if backend in ("postgres", "postgresql"):
            if "@" in (url.host or ""):
                raise InputError("The ledger's address has an @ in its password. Write that as %40.")
            return url
        if backend != "sqlite":
            raise InputError(f"A ledger cannot be kept in {backend}. {_ADDRESSES}")
        location = url.database or ""
    if location in ("", ":memory:"):
        raise InputError(f"A ledger must be durable, and this address names no file. {_ADDRESSES}")
    return Path(location).expanduser().resolve()


def _connect_sqlite(path: Path) -> sqlite3.Connection:
    # `rw` never creates the file. Even a reader of a WAL database must make files beside it, so on a
    # read-only disk, where there is no log to miss, it is told that nothing can change. So is the reader of a
    # read-only file, whose side files would be read-only too, and would block writes once the file no longer did.
    frozen = not (os.access(path.parent, os.W_OK) and os.access(path, os.W_OK)) and not Path(f"{path}-wal").exists()
    uri = f"{path.as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
    connection = sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript(SQLITE_SETTINGS)
    except sqlite3.Error:
        connection.close()
        raise
    return connection
