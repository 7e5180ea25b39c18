"""Whether a database holds a ledger that this release can use, and migrating it so that it does."""

import threading
from typing import Any

import sqlalchemy as sa

from ledger.errors import InputError, LedgerError, unknown_event
from ledger.store.database import Database
from ledger.store.rows import marks

# Oldest first. Listed here so that opening a ledger need not import Alembic; a test holds the two equal.
REVISIONS = ("0001",)
# Likewise, so that it need not import pydantic. Each type's newest version.
KNOWN_TYPES = {
    "baseline_recorded": 1, "blob_redacted": 1, "checkpoints_listed": 2, "execution_recorded": 4, "forensics_scored": 2,
    "import_line_rejected": 1, "judge_answered": 1, "label_recorded": 3, "ledger_merged": 1, "problem_audited": 1,
    "puzzle_checked": 2, "rejection_retired": 1, "replay_finished": 1, "replay_started": 2, "rollout_finished": 3,
    "rollout_grouped": 2, "rollout_started": 3, "run_finished": 2, "run_linked": 1, "run_started": 3, "run_voided": 1,
    "runner_checked": 1, "step_found": 1, "submission_extracted": 1, "turn_recorded": 1, "turns_packed": 1,
    "gpu_reserved": 1, "rollout_corrected": 1, "rollout_guarded": 1, "rollout_scored": 1, "verdict_recorded": 2,
}  # fmt: skip
_VERSION_TABLE = "ledger_schema"
# Alembic keeps the migration in progress in a module global.
_migrating = threading.Lock()


def is_ready(database: Database, *, check_types: bool = True) -> bool:
    """True for a current ledger, False where there is none yet, and an error for anything else."""
    revision = _revision(database, check_types)
    if revision is not None and revision != REVISIONS[-1]:
        raise LedgerError(
            f"The ledger at {database.name} has schema {revision}, and this release uses {REVISIONS[-1]}. "
            "Run `ledger migrate`."
        )
    return revision is not None


def migrate(database: Database) -> tuple[str | None, str]:
    """Create the schema or bring it up to date, in one transaction. Returns the revisions before and after."""
    before = _revision(database)
    if before == REVISIONS[-1]:
        return before, before

    from alembic import command
    from alembic.config import Config

    if before is None:
        database.prepare_new()
    config = Config()
    config.set_main_option("script_location", "ledger.migrations:.")
    with _migrating, database.writing() as connection:
        config.attributes.update(connection=connection, version_table=_VERSION_TABLE)
        command.upgrade(config, "head")
    return before, REVISIONS[-1]


def _revision(database: Database, check_types: bool = True) -> str | None:
    if database.path is not None:
        if database.path.is_dir():
            raise InputError(f"{database.name} is a folder, not a ledger. Name a file, such as ledger.db.")
        if not database.path.exists():
            return None
        # SQLite takes a file of one byte for an empty database, and would write over it.
        if database.path.stat().st_size == 1:
            raise InputError(f"{database.name} is not a ledger: it is not a SQLite database.")
    with database.reading() as connection:
        tables = set(sa.inspect(connection).get_table_names())
        if _VERSION_TABLE not in tables:
            # A PostgreSQL database may be shared with other programs; a SQLite file is not.
            if foreign := tables if database.path else tables & {"events", "blobs"}:
                raise InputError(
                    f"{database.name} is not a ledger: it holds other tables ({', '.join(sorted(foreign)[:5])})."
                )
            return None
        revision: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {_VERSION_TABLE}").scalar()
        if revision not in REVISIONS:
            raise LedgerError(
                f"The ledger at {database.name} has schema {revision}, which is newer than this release knows. "
                "Nothing was changed. Upgrade rollout-ledger."
            )
        if check_types:
            _require_known_types(connection)
        return revision


def _require_known_types(connection: sa.Connection) -> None:
    """Hop through the index from one type and version to the next, so a long ledger costs no more."""
    mark = marks(connection, 1)

    def first(where: str, *values: object) -> sa.Row[Any] | None:
        query = f"SELECT type, version FROM events WHERE {where} ORDER BY type, version LIMIT 1"
        return connection.exec_driver_sql(query, values).first()

    row = first("true")
    while row:
        if row.version not in range(1, KNOWN_TYPES.get(row.type, 0) + 1):
            raise unknown_event(row.type, row.version)
        row = first(f"type = {mark} AND version > {mark}", *row) or first(f"type > {mark}", row.type)
