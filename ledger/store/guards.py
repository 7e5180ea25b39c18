"""Whether the triggers that the migrations made are still there, unchanged and switched on."""

import hashlib

from ledger.store.database import Database

_DEFINITIONS = {
    "sqlite": "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'",
    # The table, whether it is always on, when it fires, its columns and condition, and what it runs.
    "postgresql": """
        SELECT t.tgname, concat_ws(' ', c.relname, t.tgenabled, t.tgtype, t.tgattr, t.tgqual, p.prosrc)
        FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_proc p ON p.oid = t.tgfoid
        WHERE t.tgrelid IN ('events'::regclass, 'blobs'::regclass)
    """,
}
# Digests of those definitions in the newest schema. A new ledger must verify, so a test fails when they are stale.
_EXPECTED = {
    "sqlite": {
        "blobs_no_delete": "1bcf9aaa94f57ff3",
        "blobs_no_replace": "9b8c20aa75dcf406",
        "blobs_no_update": "69aceef1103c5de9",
        "events_no_delete": "87c71d377df03b83",
        "events_no_replace": "1d8ec206ee4e94a5",
        "events_no_update": "93c98529e44137c5",
    },
    "postgresql": {
        "blobs_no_change": "cde0eb856f5b9c34",
        "blobs_no_update": "5175c6f7ef204582",
        "events_no_change": "934ca0767602734b",
    },
}


def guard_digests(database: Database) -> dict[str, str]:
    with database.reading() as connection:
        rows = connection.exec_driver_sql(_DEFINITIONS[connection.dialect.name]).all()
    return {name: hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16] for name, text in rows}


def missing_guards(database: Database) -> list[str]:
    found = guard_digests(database)
    return [
        name
        for name, digest in _EXPECTED["sqlite" if database.path else "postgresql"].items()
        if found.get(name) != digest
    ]
