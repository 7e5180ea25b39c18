"""`verify`, `seal`, `void`, `redact` and `copy`, on both databases."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

import ledger
from ledger import events as ev
from ledger.store import Store
from ledger.store.blobs import compress
from ledger.store.rows import COLUMNS, GENESIS, blobs, chain_hash, events
from ledger.transcripts.messages import to_message
from ledger.transcripts.turns import Transcript
from tests.book import Book, Try

SECRET = "f3a9c1d07be24856"


@pytest.fixture
def filled(url, monkeypatch):
    """Thirteen events: a run, and three rollouts of four."""
    monkeypatch.setenv("LEDGER_URL", url)
    with Book(url) as book:
        book.run()
        for name in "abc":
            book.rollout(name, Try(f"code {name}", 2))
        yield book


def tamper(url, change):
    """As an owner could, putting the guards back afterwards."""
    store = Store(url)
    with store.database.writing() as connection:
        if store.database.path:
            triggers = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").all()
            off, on = [f"DROP TRIGGER {name}" for name, _ in triggers], [sql for _, sql in triggers]
        else:
            names = ("events_no_change", "blobs_no_change", "blobs_no_update")
            off, on = (
                [f"ALTER TABLE {name.split('_')[0]} {how} TRIGGER {name}" for name in names]
                for how in ("DISABLE", "ENABLE ALWAYS")
            )
        for step in (*off, *change, *on):
            connection.exec_driver_sql(step) if isinstance(step, str) else connection.execute(step)
    store.close()


def damage(cli, *flags):
    ran = cli("verify", *flags)
    assert ran.status == 1, ran.out
    return int(re.search(r"damaged at position (\d+)", ran.err)[1])


EDITS = {"position": 99, "version": 1, "run_id": None, "rollout_id": "b ", "payload": '{"attempt":2}', "hash": "0" * 64}


@pytest.mark.parametrize("column", COLUMNS)
def test_an_edit_to_any_column_is_found_at_its_position(filled, url, cli, column):
    tamper(url, [events.update().where(events.c.position == 6).values({column: EDITS.get(column, "changed")})])
    assert damage(cli) == 6


B = ev.Blob.of("code b").hash
CHANGES = {
    "blob": ([blobs.update().where(blobs.c.hash == B).values(data=compress(b"code B"))], 7),
    "garbled blob": ([blobs.update().where(blobs.c.hash == B).values(data=b"junk")], 7),
    "emptied blob": ([blobs.update().where(blobs.c.hash == B).values(data=b"")], 7),
    "deleted blob": ([blobs.delete().where(blobs.c.hash == B)], 7),
    "deletion": (["DELETE FROM events WHERE position = 9"], 9),
    "first deleted": (["DELETE FROM events WHERE position = 1"], 1),
    "swap": (
        [f"UPDATE events SET position = {new} WHERE position = {old}" for old, new in ((4, 99), (8, 4), (99, 8))],
        4,
    ),
    "insertion before the first": (
        [
            "INSERT INTO events SELECT 0, 'x', type, version, run_id, rollout_id, lookup, recorded_at, payload, hash FROM events WHERE position = 1"
        ],
        1,
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_blob_a_deletion_or_a_swap_is_found_and_never_copied(filled, url, cli, change):
    tamper(url, CHANGES[change][0])
    assert damage(cli) == CHANGES[change][1]
    assert change.startswith("insertion") or cli("copy", url, "copy.db").status == 1


def test_only_a_seal_shows_a_truncation_or_a_rewrite(filled, url, cli):
    seal = cli("seal").out.strip()
    filled.rollout("later", Try("more", 2))
    assert (re.fullmatch("13:[0-9a-f]{32}", seal) is not None, cli("verify", "--seal", seal).status) == (True, 0)

    def rewrite(old, new):
        previous, changes = GENESIS, []
        for row in map(list, filled.ledger._store.database.rows(sa.select(events).order_by(events.c.position))):
            row[8] = row[8].replace(old, new)
            previous = chain_hash(previous, row)
            changes.append(events.update().where(events.c.position == row[0]).values(payload=row[8], hash=previous))
        tamper(url, changes)

    rewrite('"outcome":"correct"', '"outcome":"splendid"')
    assert damage(cli) == 4
    rewrite('"outcome":"splendid"', '"outcome":"correct"')
    rewrite('"gpu"', '"cpu"')
    assert (cli("verify").status, damage(cli, "--seal", seal)) == (0, 13)

    seal = cli("seal").out.strip()
    tamper(url, ["DELETE FROM events WHERE position > 9"])
    assert (cli("verify").status, damage(cli, "--seal", seal), cli("verify", "--seal", "13").status) == (0, 10, 2)


@pytest.mark.parametrize("how", ["dropped", "hollowed"])
def test_a_guard_that_is_gone_or_does_nothing_is_damage(filled, cli, how):
    database = filled.ledger._store.database
    changes = {
        (True, "dropped"): ["DROP TRIGGER events_no_delete"],
        (True, "hollowed"): [
            "DROP TRIGGER events_no_delete",
            "CREATE TRIGGER events_no_delete BEFORE DELETE ON events BEGIN SELECT 1; END",
        ],
        (False, "dropped"): ["ALTER TABLE events DISABLE TRIGGER events_no_change"],
        (False, "hollowed"): [
            "CREATE OR REPLACE FUNCTION ledger_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$"
        ],
    }
    with database.writing() as connection:
        for change in changes[bool(database.path), how]:
            connection.exec_driver_sql(change)
    ran = cli("verify")
    assert (ran.status, "events_no_" in ran.err) == (1, True)


def test_a_voided_run_leaves_the_aggregates_and_keeps_its_events(filled, cli, sql):
    filled.run("other")
    filled.rollout("d", Try("x", 4), run="other")
    assert [cli("void", name, "--reason", "wrong GPU").status for name in ("run", "run", "nope")] == [0, 0, 2]
    assert sql("SELECT rollouts, left_out, mean_reward FROM leaderboard") == [(1, 3, 4)]
    assert sql("SELECT status, void_reason FROM runs ORDER BY position") == [("voided", "wrong GPU"), ("open", None)]
    assert sql("SELECT mean_reward FROM leaderboard", "--as-of", 18) == [(2.5,)]


def leak(book, name="leaky"):
    """A reply whose prose holds the secret, and whose code is stored within it."""
    transcript = Transcript("run", name, find_kernels=True)
    reply = to_message({"role": "assistant", "content": f"{SECRET}\n```\nclass ModelNew: pass\n```"})
    book.add(ev.RolloutStarted(**transcript.ids), *transcript.turn([reply]), transcript.finished("completed"))
    return reply.content


def test_a_redacted_blob_is_gone_from_every_file_and_verify_accepts_that_gap(filled, cli, sql):
    blob, seal = leak(filled), cli("seal").out.strip()
    ((found,),) = sql(f"SELECT hash FROM texts WHERE contains(text, '{SECRET}')")

    def on_disk():
        return any(SECRET.encode() in file.read_bytes() for file in Path().rglob("*") if file.is_file())

    assert (found, on_disk()) == (blob.hash, bool(filled.ledger._store.database.path))
    assert [cli("redact", name, "--reason", "a key").status for name in (found, found, found[:20])] == [0, 0, 2]
    leak(filled, "again")
    assert not on_disk()
    assert sql("SELECT DISTINCT content, code FROM messages JOIN submissions USING (rollout_id)") == [
        ("[redacted]", "class ModelNew: pass\n")
    ]
    assert sql("SELECT redacted_because FROM texts WHERE redacted_at IS NOT NULL") == [("a key",)]
    assert cli("verify", "--seal", seal, "--format", "json").json["redacted_blobs"] == 1
    with pytest.raises(ledger.LedgerError, match="append-only"), filled.ledger._store.database.writing() as connection:
        connection.execute(blobs.update().where(blobs.c.hash == B).values(data=b""))


def test_redacted_code_is_never_judged_clean(filled, cli, sql):
    cli("redact", B)
    Path("none.py").write_text("def detect(code):\n    return None\n")
    assert cli("replay", "--detector", "none.py:detect").status == 0
    assert sql("SELECT rollout_id, unknown_reason FROM unknown_rewards", "--detector", "none.py:detect") == [
        ("b", "unreadable")
    ]


def test_a_copy_has_the_same_hashes_adds_only_what_is_new_and_takes_redactions(filled, url, postgres, cli, sql):
    other = postgres.new_database() if url.endswith(".db") else "copy.db"
    blob = leak(filled)
    assert cli("copy", url, other, "--format", "json").json["copied"] == 17
    filled.rollout("later", Try("more", 3))
    cli("redact", blob.hash)
    assert [cli("copy", url, other, "--format", "json").json["copied"] for _ in range(2)] == [5, 0]
    cli("copy", other, "back.db")
    for copy in (other, "back.db"):
        assert cli("verify", "--ledger", copy, "--seal", cli("seal").out.strip()).status == 0
        for query in ("FROM events ORDER BY position", "FROM texts ORDER BY hash", "FROM leaderboard"):
            assert sql(query, "--ledger", copy) == sql(query)
    cli("void", "run", "--ledger", other)
    filled.rollout("apart", Try("more", 3))
    assert [cli("copy", url, place).status for place in (other, url)] == [2, 2]


def test_the_manuals_role_can_read_and_append_and_nothing_else(postgres, cli, sql, monkeypatch):
    owner = postgres.new_database()
    cli("migrate", "--ledger", owner)
    page = (Path(__file__).parents[3] / "docs/storage.md").read_text()
    with psycopg.connect(owner, autocommit=True) as connection:
        connection.execute(re.search(r"```postgresql\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setenv("LEDGER_URL", limited := owner.replace("ledger@", "ledger_writer@"))
    with Book(limited) as book:
        book.run()
        book.rollout("b", Try("code b", 2))
    assert (sql("SELECT reward FROM rewards"), cli("verify").status, cli("redact", B).status) == ([(2,)], 0, 1)
    forbidden = [
        "UPDATE events SET type = 'x'",
        "DELETE FROM blobs",
        "TRUNCATE events",
        "DROP TABLE events",
        "ALTER TABLE events DISABLE TRIGGER ALL",
        "SET session_replication_role = replica",
        "UPDATE ledger_schema SET version_num = '9'",
    ]
    with psycopg.connect(limited, autocommit=True) as connection:
        for statement in forbidden:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
    assert sql("SELECT count(*) FROM events") == [(5,)]


def test_sql_has_a_memory_limit(book, cli, monkeypatch):
    book.run()
    monkeypatch.setenv("LEDGER_MEMORY_LIMIT", "50MB")
    ran = cli("sql", "SELECT count(*) FROM (SELECT DISTINCT range FROM range(100000000))")
    assert (ran.status, "more than 50MB" in ran.err) == (1, True)
    monkeypatch.setenv("LEDGER_MEMORY_LIMIT", "plenty")
    assert cli("sql", "SELECT 1").status == 2


# 30 MB of rows, and then no row ever comes.
DRIES_UP = "SELECT lpad(range::TEXT, 99, 'x') FROM range(100000000000000) WHERE range < 300000 OR hash(range) = 1"


@pytest.mark.parametrize(
    ("query", "printed", "seconds"),
    [("SELECT sum(hash(range)) FROM range(100000000000000)", 0, 3), (DRIES_UP, 25e6, 0), (DRIES_UP, 25e6, 3)],
    ids=["before any row", "as rows are written", "between rows"],
)
def test_ctrl_c_stops_a_query(book, query, printed, seconds):
    book.run()
    command = [Path(sys.executable).with_name("ledger"), "sql", query, "--format", "csv"]
    with (
        Path("out").open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True) as process,
    ):
        try:
            # Three seconds of CPU is well into the query.
            while int(Path(f"/proc/{process.pid}/stat").read_text().split()[13]) < 100 * seconds:
                time.sleep(0.1)
            while Path("out").stat().st_size < printed and process.poll() is None:
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), "Traceback" in process.stderr.read()) == (130, False)
        finally:
            process.kill()


def test_closing_a_ledger_stops_a_query_that_is_half_read(book):
    book.run()
    # Letting go of the rows waits for DuckDB's own thread, which is by then looking for more.
    script = """
import time, ledger
for _ in range(2):
    with ledger.open("ledger.db") as opened:
        rows = opened.stream("SELECT lpad(range::TEXT, 999, 'x') FROM range(100000000000000) WHERE range < 40000 OR hash(range) = 1")
        rows.read_next_batch()
        time.sleep(0.1)
    del rows
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
