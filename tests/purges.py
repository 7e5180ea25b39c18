"""For tests of how an erased text leaves a database's files."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from ledger.store import database


def as_sqlite_is_built_by_default(monkeypatch):
    """Some builds zero freed space, which would hide a missing purge."""
    monkeypatch.setattr(database, "SQLITE_SETTINGS", f"{database.SQLITE_SETTINGS}; PRAGMA secure_delete = OFF")


@contextmanager
def before_each_rewrite(call):
    def heard(_connection, _cursor, statement, *_):
        if statement.startswith("VACUUM"):
            call(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", heard)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", heard)


@contextmanager
def interrupted_at_its_rewrite():
    def stop(_):
        raise KeyboardInterrupt

    with before_each_rewrite(stop), pytest.raises(KeyboardInterrupt):
        yield
