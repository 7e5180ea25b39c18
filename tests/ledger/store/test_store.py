import asyncio
import hashlib
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import sqlalchemy as sa

import ledger
from ledger import ConflictError, InputError, LedgerError
from ledger import events as ev
from ledger.store import Store, schema


def run(name, **more):
    return ev.RunStarted(run_id=name, env="e", **more)


def submission(name, code):
    return ev.SubmissionExtracted(run_id="r", rollout_id="o", submission_id=name, turn=1, code=code)


@pytest.fixture
def store(url):
    opened = Store(url)
    yield opened
    opened.close()


def raw(store, statement):
    with store.database.writing() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def assert_chained(store):
    """The chain as docs/events.md describes it, worked out here without the store's code."""
    previous = "0" * 64
    rows = raw(
        store,
        "SELECT position, id, type, version, run_id, rollout_id, lookup, recorded_at, payload, hash FROM events ORDER BY 1",
    )
    for position, (*header, payload, stored) in enumerate(rows, 1):
        text = "\n".join(" " if value is None else str(value) for value in (previous, *header, payload))
        previous = hashlib.sha256(text.encode()).hexdigest()
        assert (header[0], stored) == (position, previous)
    return len(rows)


def test_events_come_back_in_order_with_their_text(store):
    code = "print('\0 \ud800 é')"
    store.append([run("r"), submission("s", ev.Blob.of(code))])
    first, second = store.read()
    assert (first.position, first.event, second.position) == (1, run("r"), 2)
    assert store.text(second.event.code) == code
    assert assert_chained(store) == 2


def test_nothing_is_created_until_the_first_write(tmp_path):
    with ledger.open(tmp_path / "new" / "a.db") as opened:
        assert (opened.head(), list(opened.read()), list(tmp_path.iterdir())) == (0, [], [])
        opened.append(run("r"))
    assert (tmp_path / "new" / "a.db").exists()


def test_appending_the_same_event_again_changes_nothing(store):
    (first,) = store.append([run("r")])
    again = store.append([run("r"), run("r")])
    assert [stored.hash for stored in again] == [first.hash] * 2
    assert store.head() == 1


def test_the_same_id_with_other_content_fails_its_whole_append_and_no_other(store):
    store.append([run("r")])

    async def together():
        bad = store.append_async([submission("s", ev.Blob.of("x")), run("r", model="other")])
        return await asyncio.gather(bad, store.append_async([run("fine")]), return_exceptions=True)

    bad, _ = asyncio.run(together())
    assert isinstance(bad, ConflictError)
    assert [stored.run_id for stored in store.read()] == ["r", "fine"]
    assert raw(store, "SELECT count(*) FROM blobs") == [(0,)]


def test_keep_first_returns_the_event_that_won(store):
    store.append([run("r", model="first")])
    assert store.append([run("r", model="second")], keep_first=True)[0].event.model == "first"


def test_text_is_stored_once_and_compressed(store):
    text = "the same long prompt " * 500
    store.append([submission("a", ev.Blob.of(text)), submission("b", ev.Blob.of(text))])
    store.append([submission("c", ev.Blob(ev.Blob.of(text).hash))])
    ((count, size),) = raw(store, "SELECT count(*), sum(length(data)) FROM blobs")
    assert (count, size < 100) == (1, True)


def test_an_event_cannot_name_a_blob_that_is_not_there(store):
    with pytest.raises(InputError, match="not in the ledger"):
        store.append([submission("s", ev.Blob("0" * 64))])
    assert store.head() == 0


@pytest.mark.parametrize("table", ["events", "blobs"])
def test_the_database_itself_refuses_every_change(store, table):
    store.append([submission("s", ev.Blob.of("x"))])
    statements = [f"UPDATE {table} SET hash = 'x'", f"DELETE FROM {table}"]
    if store.database.path:
        statements.append(f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}")
    else:
        statements += [f"TRUNCATE {table}", f"SET session_replication_role = replica; DELETE FROM {table}"]
    for statement in statements:
        with pytest.raises(LedgerError, match="append-only"):
            raw(store, statement)
    assert store.text(next(store.read()).event.code) == "x"


def test_many_tasks_share_commits(store):
    store.append([run("first")])
    commits = []
    sa.event.listen(store.database._engine, "commit", commits.append)

    async def crowd():
        with store.database.writing():
            tasks = [asyncio.create_task(store.append_async([run(f"r{n}")])) for n in range(300)]
            await asyncio.sleep(0)
        await asyncio.gather(*tasks)

    asyncio.run(crowd())
    # The lock's own transaction, what the writer had taken before it waited, and all the rest.
    assert len(commits) <= 3
    assert assert_chained(store) == 301


def test_the_event_loop_runs_on_while_an_append_waits_for_the_lock(store, url):
    store.append([run("first")])
    other, held, release = Store(url), threading.Event(), threading.Event()

    def hold():
        with other.database.writing():
            held.set()
            release.wait(30)

    async def meanwhile():
        append = asyncio.create_task(store.append_async([run("second")]))
        await asyncio.sleep(0.1)
        waiting = not append.done()
        release.set()
        await append
        return waiting

    threading.Thread(target=hold).start()
    held.wait()
    assert asyncio.run(meanwhile())
    other.close()


def test_a_cancelled_append_is_still_written_and_harms_no_other(store):
    async def cancel_one():
        cancelled = asyncio.create_task(store.append_async([run("cancelled")]))
        await asyncio.sleep(0)
        cancelled.cancel()
        await store.append_async([run("kept")])

    asyncio.run(cancel_one())
    assert [stored.run_id for stored in store.read()] == ["cancelled", "kept"]


WRITER = """
import itertools, sys, ledger
from ledger.events import RunStarted
with ledger.open(sys.argv[1]) as opened:
    for n in itertools.islice(itertools.count(), int(sys.argv[3])):
        opened.append(RunStarted(run_id=f"{sys.argv[2]}-{n}", env="e"), RunStarted(run_id=f"shared-{n}", env="e"))
        print(n, flush=True)
"""


def test_processes_that_create_and_fill_one_ledger_at_once_leave_one_chain(store, url):
    writers = [
        subprocess.Popen([sys.executable, "-Xwarm", "-c", WRITER, url, name, "40"], stdout=subprocess.DEVNULL)
        for name in "abcd"
    ]
    followed = []
    while any(writer.poll() is None for writer in writers):
        followed += [stored.position for stored in store.read(after=len(followed))]
    followed += [stored.position for stored in store.read(after=len(followed))]
    assert [writer.returncode for writer in writers] == [0] * 4
    assert followed == list(range(1, 4 * 40 + 40 + 1))
    assert assert_chained(store) == 200


def test_what_a_killed_writer_acknowledged_is_there(store, url):
    with subprocess.Popen([sys.executable, "-c", WRITER, url, "a", "100000"], stdout=subprocess.PIPE) as writer:
        acknowledged = [int(writer.stdout.readline()) for _ in range(25)]
        writer.send_signal(signal.SIGKILL)
        acknowledged += map(int, writer.stdout.read().split())
    store.append([run("after")])
    assert {f"a-{n}" for n in acknowledged} <= {stored.run_id for stored in store.read()}
    assert assert_chained(store) % 2 == 1


def test_a_newer_schema_is_named_and_left_alone(store, url):
    store.append([run("r")])
    raw(store, "UPDATE ledger_schema SET version_num = '0099'")
    for attempt in (lambda: ledger.open(url), Store(url).migrate, lambda: Store(url).append([run("s")])):
        with pytest.raises(LedgerError, match="schema 0099, which is newer"):
            attempt()
    assert raw(store, "SELECT count(*) FROM events") == [(1,)]


@pytest.mark.parametrize(("kind", "version"), [("aura_measured", 1), ("run_started", 99), ("zeal_measured", 1)])
def test_an_unknown_event_type_is_named_and_nothing_is_appended(store, url, kind, version):
    store.append([run("r"), submission("s", None)])
    raw(store, f"INSERT INTO events VALUES (3, 'i', '{kind}', {version}, NULL, NULL, NULL, 't', '{{}}', 'h')")
    with pytest.raises(LedgerError, match=f"'{kind}' events of version {version}"):
        Store(url).append([run("s")])
    assert raw(store, "SELECT count(*) FROM events") == [(3,)]


@pytest.mark.parametrize("content", [b"x", b"name,reward\n" * 50, b"\0" * 5000])
def test_a_file_that_is_not_a_ledger_is_refused_untouched(tmp_path, content):
    path = tmp_path / "results.db"
    path.write_bytes(content)
    for attempt in (lambda: ledger.open(path), lambda: Store(path).append([run("r")])):
        with pytest.raises(InputError, match="is not a ledger"):
            attempt()
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])


def test_another_programs_database_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "shop.db").execute("CREATE TABLE orders (n)").connection.close()
    with pytest.raises(InputError, match=r"other tables \(orders\)"):
        ledger.open(tmp_path / "shop.db")


@pytest.mark.parametrize(
    ("address", "complaint"),
    [
        ("mysql://h/d", "cannot be kept in mysql"),
        (":memory:", "durable"),
        (".", "is a folder"),
        ("a b://", "not a valid URL"),
    ],
)
def test_a_bad_address_says_why(address, complaint):
    with pytest.raises(InputError, match=complaint):
        ledger.open(address)


@pytest.mark.parametrize(
    "address", ["u:hunter22@127.0.0.1:9/d", "u@127.0.0.1:9/d?password=hunter22", "u:x@hunter22@127.0.0.1:9/d"]
)
def test_a_failure_to_connect_does_not_show_the_password(address):
    with pytest.raises(LedgerError) as caught:
        ledger.open(f"postgresql://{address}")
    assert "hunter22" not in str(caught.value)


def test_a_damaged_blob_is_an_error_and_not_other_text(tmp_path):
    store = Store(tmp_path / "a.db")
    store.append([submission("a", ev.Blob.of("one")), submission("b", ev.Blob.of("two"))])
    raw(store, "DROP TRIGGER blobs_no_update")
    raw(store, f"UPDATE blobs SET data = (SELECT data FROM blobs WHERE hash = '{ev.Blob.of('two').hash}')")
    with pytest.raises(LedgerError, match="missing or damaged"):
        store.text(ev.Blob.of("one"))


def test_the_listed_revisions_are_alembics():
    from alembic.script import ScriptDirectory

    import ledger.migrations

    scripts = ScriptDirectory(str(Path(ledger.migrations.__file__).parent))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS
