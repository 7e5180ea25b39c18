"""Events and blobs, with the triggers that keep them append-only.

A later migration must not use Alembic's batch mode on these tables: it drops their triggers silently.
"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_REFUSAL = "the ledger is append-only"
# The only changes allowed: emptying a redacted blob, and storing whole one that was kept within it.
_REDACTING = """NEW.hash = OLD.hash AND NEW.within IS NULL AND EXISTS (
    SELECT 1 FROM events WHERE type = 'blob_redacted'
    AND lookup = CASE WHEN length(NEW.data) = 0 THEN OLD.hash ELSE OLD.within END
)"""


def upgrade() -> None:
    op.create_table(
        "events",
        # On SQLite only INTEGER makes the key the row id.
        sa.Column(
            "position",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Text),
        # In byte order, so that the index finds an id by its start.
        sa.Column("rollout_id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
        sa.Column("lookup", sa.Text),
        sa.Column("recorded_at", sa.Text, nullable=False),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    # Each of SQLite's indexes ends in the row id already.
    in_order = [] if op.get_bind().dialect.name == "sqlite" else ["position"]
    op.create_index("events_by_type", "events", ["type", "version", *in_order])
    for column in ("rollout_id", "lookup"):
        present = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"events_by_{column}", "events", [column], sqlite_where=present, postgresql_where=present)
    op.create_table(
        "blobs",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("within", sa.Text),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgresql()


def _guard_sqlite() -> None:
    refuse = f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
    # INSERT OR REPLACE deletes a row without firing its DELETE trigger.
    taken = {
        "events": "position = NEW.position OR id = NEW.id",
        "blobs": "hash = NEW.hash OR rowid = NEW.rowid",
    }
    for table, clash in taken.items():
        unless = f"WHEN NOT ({_REDACTING} AND NEW.rowid = OLD.rowid)" if table == "blobs" else ""
        op.execute(f"CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} {unless} {refuse}")
        op.execute(f"CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} {refuse}")
        op.execute(
            f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} "
            f"WHEN EXISTS (SELECT 1 FROM {table} WHERE {clash}) {refuse}"
        )


def _guard_postgresql() -> None:
    op.execute(
        "CREATE FUNCTION ledger_refuse_change() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
    )
    op.execute(
        "CREATE FUNCTION ledger_allow_redaction() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT "
        f"AS $$ BEGIN IF ({_REDACTING}) THEN RETURN NEW; END IF; RAISE EXCEPTION '{_REFUSAL}'; END $$"
    )
    for table, name, when, function in (
        ("events", "no_change", "UPDATE OR DELETE OR TRUNCATE", "STATEMENT EXECUTE FUNCTION ledger_refuse_change()"),
        ("blobs", "no_change", "DELETE OR TRUNCATE", "STATEMENT EXECUTE FUNCTION ledger_refuse_change()"),
        ("blobs", "no_update", "UPDATE", "ROW EXECUTE FUNCTION ledger_allow_redaction()"),
    ):
        op.execute(f"CREATE TRIGGER {table}_{name} BEFORE {when} ON {table} FOR EACH {function}")
        # Without ALWAYS, session_replication_role = replica switches the trigger off.
        op.execute(f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {table}_{name}")
