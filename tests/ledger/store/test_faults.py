"""Kills, full disks, restarts and hostile values: nothing is lost, and nothing carries on unrecorded."""

import errno
import json
import math
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import types
import typing
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import ValidationError

import ledger
from ledger import events as ev
from ledger.analytics.projection import folder_of
from ledger.audit.lenses import open_views
from ledger.events.encoding import EVENT_TYPES, encode
from ledger.events.packs import Pack, Said
from ledger.events.record import Record
from ledger.store import Store, mounts, schema
from ledger_demo.server import serve
from tests.book import Book, Try
from tests.evaluations import FOREIGN, arithmetic, importing_from
from tests.kills import kill_writers
from tests.ledger.importers.test_saved_runs import row, save
from tests.postgres import cluster
from tests.transcripts import agent_row, anywhere_on_disk, save_run
from tests.views import every_view

ROOT = Path(__file__).parents[3]


def run(run_id, **more):
    return ev.RunStarted(run_id=run_id, env="e", **more)


def test_killed_writers_lose_and_double_nothing(url, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert kill_writers(url, kills=15, seed=0)[0] >= 30


def test_a_postgresql_restart_is_waited_out_and_a_long_outage_ends_in_an_error(monkeypatch, cli):
    monkeypatch.setenv("LEDGER_RETRY_SECONDS", "30")
    with cluster() as server:
        url = server.new_database()
        with ledger.open(url) as patient:
            monkeypatch.setenv("LEDGER_RETRY_SECONDS", "0.3")
            hasty = ledger.open(url)
            patient.append(run("a"))
            hasty.append(run("b"))
            server.control("-m", "immediate", "stop")
            with pytest.raises(ledger.LedgerError, match=r"Gave up after 0.3 s \(\$LEDGER_RETRY_SECONDS\)"):
                hasty.append(run("lost"))
            (starter := threading.Timer(0.5, server.control, ["start"])).start()
            assert patient.head() == 2
            starter.join()
            server.control("-m", "immediate", "restart")
            patient.append(run("c"))
            hasty.append(run("d"))
            hasty.close()
            assert [stored.run_id for stored in patient.read()] == ["a", "b", "c", "d"]
        assert cli("verify", "--ledger", url).status == 0


@pytest.fixture
def full_disk():
    """Makes every write past a file's first byte fail in this process, and returns what frees the disk."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def fill(full):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]) if full else limits)

    yield fill
    fill(False)
    signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_is_waited_out_and_one_that_stays_full_ends_in_an_error(full_disk, monkeypatch, cli):
    monkeypatch.setenv("LEDGER_RETRY_SECONDS", "3")
    with ledger.open() as opened:
        opened.append(run("a"))
        full_disk(True)
        threading.Timer(0.2, full_disk, [False]).start()
        opened.append(run("b"))
        full_disk(True)
        with pytest.raises(ledger.LedgerError, match=r"disk.*Gave up"):
            opened.append(run("lost"))
        full_disk(False)
        opened.append(run("c"))
        assert [stored.run_id for stored in opened.read()] == ["a", "b", "c"]
    assert cli("verify").status == 0


def test_a_read_only_ledger_can_be_read_and_says_why_it_cannot_be_written(book):
    book.run()
    book.rollout("a", Try("x", 2))
    book.ledger.close()
    for path in (Path("ledger.db"), Path("ledger.db.lock"), Path()):
        path.chmod(0o555)
    # Root ignores permissions, until it gives up the capability to.
    plain = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    ran = [
        subprocess.run([*plain, Path(sys.executable).with_name("ledger"), *words], capture_output=True, text=True)
        for words in (["sql", "SELECT reward FROM rewards", "--format", "csv"], ["void", "run"])
    ]
    Path().chmod(0o755)
    assert (ran[0].stdout, ran[1].returncode) == ("reward\n2.0\n", 1)
    assert os.strerror(errno.EACCES) in ran[1].stderr or "readonly" in ran[1].stderr
    assert "Traceback" not in ran[1].stderr


def test_reading_a_read_only_file_leaves_nothing_that_blocks_later_writes(book):
    book.run()
    book.ledger.close()
    plain = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    command = [*plain, Path(sys.executable).with_name("ledger")]
    Path("ledger.db").chmod(0o444)
    assert subprocess.run([*command, "seal"], capture_output=True).returncode == 0
    Path("ledger.db").chmod(0o644)
    assert subprocess.run([*command, "void", "run"], capture_output=True).returncode == 0


@pytest.mark.parametrize("api", ["legacy", "v1"])
def test_an_evaluation_stops_when_it_cannot_be_recorded(api, full_disk, monkeypatch, cli, sql):
    import asyncio

    import verifiers as vf
    import verifiers.v1 as v1
    from openai import AsyncOpenAI
    from verifiers.v1.utils.loaders import load_environment, resolve_env_config

    monkeypatch.syspath_prepend(FOREIGN)
    monkeypatch.setenv("LEDGER_RETRY_SECONDS", "0.2")
    cases, asked = ",".join(["ok"] * 20), []

    def script(model, messages):
        asked.append(messages)
        full_disk(len(asked) >= 3)
        return arithmetic(model, messages)

    async def main(url):
        if api == "legacy":
            env = ledger.record(vf.load_environment("arithmetic", cases=cases))
            return await env.evaluate(client=AsyncOpenAI(base_url=url, api_key="none"), model="m", max_concurrent=1)
        env = ledger.record(load_environment(resolve_env_config({"taskset": {"id": "arithmetic_v1", "cases": cases}})))
        context = v1.ModelContext(
            client=v1.EvalClientConfig(base_url=url, api_key_var="NONE"), model="m", sampling=v1.SamplingConfig()
        )
        async with env.serving():
            return [await env.run_slot(env.slots(task)[0], context) for task in env.taskset]

    with serve(script) as url, pytest.raises(ledger.LedgerError, match="Gave up"):
        asyncio.run(main(url))
    full_disk(False)
    assert len(asked) <= 4
    assert sql("SELECT count(*) FROM rollouts WHERE status = 'completed'") == [(2,)]
    assert cli("verify").status == 0


def test_rollouts_run_ahead_of_a_full_disk_by_no_more_than_are_under_way(full_disk, monkeypatch):
    import verifiers as vf

    from tests.ledger.recording.test_foreign_environments import run_legacy

    monkeypatch.syspath_prepend(FOREIGN)
    monkeypatch.setenv("LEDGER_RETRY_SECONDS", "2")
    env, asked = ledger.record(vf.load_environment("arithmetic", cases=",".join(["ok"] * 100))), []

    def script(model, messages):
        asked.append(messages)
        full_disk(len(asked) >= 10)
        return "4"

    with pytest.raises(ledger.LedgerError, match="Gave up"):
        run_legacy(env, script, max_concurrent=4, on_start=lambda *_: None, on_progress=lambda *_: None)
    full_disk(False)
    # Four under way, three ahead, and one more for each slot that the first error frees.
    assert len(asked) <= 10 + 4 + 3 + 4


def test_sqlite_on_a_network_file_system_can_be_read_but_not_written(book, tmp_path, monkeypatch):
    book.run()
    book.ledger.close()
    listing = tmp_path / "mounts"
    listing.write_text(
        f"/dev/a / ext4 rw 0 0\nhost:/x {tmp_path} nfs4 rw 0 0\n/dev/b {tmp_path}/a\\040disk xfs rw 0 0\n"
    )
    monkeypatch.setattr(mounts, "MOUNTS", listing)
    for path in ("ledger.db", "new.db"):
        with (
            ledger.open(path) as opened,
            pytest.raises(ledger.InputError, match=r"network file system \(nfs4\).*PostgreSQL"),
        ):
            opened.append(run("a"))
    with ledger.open("ledger.db") as old, ledger.open("a disk/ledger.db") as local:
        assert (old.head(), len(local.append(run("a"))), Path("new.db").exists()) == (1, 1, False)


def killed_at(target, call, *arguments):
    """Runs `ledger` in a process that is killed as it makes this call of `module:Class.function`."""
    module, name = target.split(":")
    code = f"""
import itertools, os, sys, {module} as module
from ledger.analytics import projection
from ledger.cli.main import main
from ledger.detectors import replay
projection.SEGMENT_SIZES, replay._MOST_UNSAVED = (256, 32), 1
inner, calls = module.{name}, itertools.count(1)
module.{name} = lambda *a, **k: os.kill(os.getpid(), 9) if next(calls) == {call} else inner(*a, **k)
main(sys.argv[1:])
"""
    command = [sys.executable, "-Xwarm", "-c", code, *arguments]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL


def test_a_killed_migration_import_replay_projection_or_copy_is_finished_by_running_it_again(
    url, cli, sql, monkeypatch
):
    monkeypatch.setenv("LEDGER_URL", url)
    monkeypatch.setattr("ledger.analytics.projection.SEGMENT_SIZES", (256, 32))
    save([row("q", 1.0, f"```\nclass ModelNew: n = {n}\n```") for n in range(300)])
    Path("any.py").write_text("def detect(code):\n    return 'ANY'\n")
    killed_at("alembic.op:execute", 2, "migrate")
    assert cli("migrate", "--format", "json").json["schema_before"] is None

    killed_at("ledger.store.writer:insert", 4, "import", "run")
    assert sql("SELECT count(*), any_value(runs.status) FROM rollouts, runs") == [(256, "open")]
    assert cli("import", "run", "--format", "json").json[0]["new_rollouts"] == 44

    killed_at("ledger.store.writer:insert", 22, "replay", "--detector", "any.py:detect")
    assert cli("replay", "--detector", "any.py:detect", "--format", "json").json[0]["scanned"] == 300 - 9

    # The replay has projected these events already, to say what it examined.
    shutil.rmtree(folder_of(Store(url)))
    killed_at("pathlib:Path.rename", 2, "sql", "FROM rewards")
    assert sql("SELECT count(*), sum(reward) FROM rewards", "--detector", "any.py:detect") == [(300, 150)]

    killed_at("ledger.store.copying:insert", 4, "copy", url, "copy.db")
    copied = cli("copy", url, "copy.db", "--format", "json").json
    assert (
        copied["events"] - copied["copied"],
        cli("verify", "--seal", copied["seal"], "--ledger", "copy.db").status,
    ) == (500, 0)


def test_a_killed_import_erasure_or_merge_of_packs_leaves_a_whole_ledger_and_can_be_finished(cli, sql, monkeypatch):
    save_run("run", [agent_row(str(n), said="the leaked secret" if n < 2 else "fine") for n in range(260)])
    monkeypatch.setenv("LEAKED", "the leaked secret")
    steps = [
        ("ledger.store.writer:insert", 4, "import", "run"),
        ("ledger.store.writer:insert", 6, "erase", "--variable", "LEAKED"),
        ("ledger.store.writer:insert", 8, "merge", "ledger.db", "--ledger", "new.db"),
    ]
    for target, call, *words in steps:
        killed_at(target, call, *words)
        assert [cli("verify", *words[2:][: 2 * ("merge" in words)]).status, cli(*words).status] == [0, 0]
    query = "SELECT count(*), count(*) FILTER (content = '[redacted]') FROM messages"
    assert (sql(query, "--ledger", "new.db"), anywhere_on_disk("the leaked secret")) == ([(260 * 8, 2)], False)


def test_a_rollout_whose_process_died_is_open(sql):
    code = """
import asyncio, os, time, ledger, arithmetic
from openai import AsyncOpenAI
from ledger_demo.server import serve

def die(*_):
    while ledger.open().head() < 2:
        time.sleep(0.02)
    os.kill(os.getpid(), 9)

with serve(die) as url:
    env = ledger.record(arithmetic.load_environment("ok"))
    asyncio.run(env.evaluate(client=AsyncOpenAI(base_url=url, api_key="none"), model="m"))
"""
    environment = {**os.environ, "PYTHONPATH": importing_from(FOREIGN)}
    subprocess.run([sys.executable, "-Xwarm", "-c", code], env=environment, capture_output=True, timeout=300)
    assert sql(
        "SELECT r.status, u.status AS run, unknown_reason FROM rollouts r JOIN rewards USING (rollout_id), runs u"
    ) == [("open", "open", "rollout_open")]


def test_readers_in_several_processes_agree_with_a_writer_that_never_stops():
    """They race to build one projection. The test of killed writers has a reader on each database."""
    code = """
import ledger
from ledger.analytics import projection
from ledger.audit.lenses import open_views
projection.SEGMENT_SIZES = (64, 16, 4)
# Segments so small are not worth other processes, whose starting would let the writer run far ahead.
projection._WORTH_PROCESSES = 10**6
for _ in range(8):
    views = open_views(ledger.open("ledger.db")._store)
    (row,) = views.rows("SELECT count(*) AS rollouts, sum(reward) AS total FROM rewards")
    assert (row["rollouts"], row["total"]) == ((views.position - 1) / 4, (views.position - 1) / 2), (row, views.position)
"""
    with Book("ledger.db") as book:
        book.run()
        book.rollout("first", Try("x", 2))
        readers = [subprocess.Popen([sys.executable, "-Xwarm", "-c", code]) for _ in range(3)]
        while any(reader.poll() is None for reader in readers):
            book.rollout(f"r{book.ledger.head()}", Try("x", 2))
            time.sleep(0.05)
    assert [reader.returncode for reader in readers] == [0] * 3


TEXT = st.sampled_from(["", "a", "\0", "\ud800", "a\udfff\0'\"\\", "\U0010ffff\u202e", "\\ud800"])
WHOLE = st.sampled_from([0, 1, 2, -1, 2**31, 2**63 - 1, 2**63, -(2**63), 10**400])
REAL = st.sampled_from([0.0, 1.5, -1.0, 5e-324, 1.7e308, math.nan, math.inf, -math.inf])
ANYTHING = st.recursive(
    st.none() | TEXT | WHOLE | REAL,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


def values_of(kind, constraints=()):
    """Hostile values of any field's type. Ids and hashes come from a small set, so that events join."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return values_of(inner[0], [c for each in inner[1:] for c in getattr(each, "metadata", [each])])
    if pattern := next((c.pattern for c in constraints if getattr(c, "pattern", None)), None):
        return st.sampled_from([ev.Blob.of(text).hash for text in ("a", "\0")] if "64" in pattern else ["a", "b", "c'"])
    if origin in (types.UnionType, typing.Union):
        return st.one_of([values_of(each, constraints) for each in inner])
    if origin is typing.Literal:
        return st.sampled_from(inner)
    if origin is tuple:
        return st.lists(values_of(inner[0]), max_size=2)
    if origin is dict:
        return st.dictionaries(TEXT, values_of(inner[1]), max_size=2)
    if isinstance(kind, type) and issubclass(kind, Record):
        fields = {
            name: (field.is_required(), values_of(field.annotation, field.metadata))
            for name, field in kind.model_fields.items()
        }
        return st.fixed_dictionaries(
            {n: s for n, (needed, s) in fields.items() if needed},
            optional={n: s for n, (needed, s) in fields.items() if not needed},
        )
    return {
        str: TEXT,
        int: WHOLE,
        float: REAL,
        bool: st.booleans(),
        type(None): st.none(),
        typing.Any: ANYTHING,
        ev.Blob: TEXT.map(ev.Blob.of),
    }[kind]


def test_hostile_values_in_any_field_survive_and_break_no_view(postgres, cli):
    urls, stored_types = ["ledger.db", postgres.new_database()], set()
    stores = list(map(Store, urls))
    for kind in EVENT_TYPES.values():

        @seed(0)
        @settings(max_examples=60, deadline=None, database=None)
        @given(values_of(kind), st.just(kind), st.randoms())
        def check(fields, kind, chance):
            # Most events of a kind would otherwise share a handful of ids, and be dropped as repeats.
            fields |= {
                name: str(chance.random())
                for name in ("execution_id", "label_id", "baseline_id", "replay_id")
                if name in fields
            }
            if "pack" in fields and chance.random() < 0.8:
                fields["pack"] = Pack([1], [None], [Said("tool", None, fields["pack"].data, *[None] * 4)]).blob()
            if kind is ev.RolloutCorrected:
                held = [fields["start"], fields["end"], fields.get("group"), *(fields.get("turns") or ())]
                for each in filter(None, [*held, *fields.get("submissions", ())]):
                    each.update(run_id=fields["run_id"], rollout_id=fields["rollout_id"])
            try:
                event = kind(**fields)
            except ValidationError:
                return
            if kind not in (ev.RunVoided, ev.BlobRedacted) and not stores[0].with_ids([event.id]):
                for store in stores:
                    store.append([event])
                    assert encode(store.with_ids([event.id])[event.id].event)[0] == encode(event)[0]
                stored_types.add(kind)

        check()
    assert len(stored_types) == len(EVENT_TYPES) - 2
    # The views see the same rows from either database.
    assert sum(bool(rows) for rows in every_view(open_views(stores[0])).values()) > 20
    for store in stores:
        store.close()
    commands = [[*words, "--ledger", url] for words in (["verify"], ["runs"], ["show", "a"]) for url in urls]
    assert [words for words in (*commands, ["diff"], ["report"]) if cli(*words).status] == []


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: run("r", args={"a": nested(63)}), "nested more than 64 deep"),
        (lambda: run("r", args={"a": nested(900)}), "nested more than 64 deep"),
        (lambda: run("r", name="x" * 2**24), "the limit is 16,777,216"),
        (lambda: run("r", args={"a": 10**5000}), "4300 digits"),
        (
            lambda: ev.ProblemAudited(reference=ev.Blob("0" * 64, bytes(2**28 + 1)), problem_name="p", harness="h"),
            "the limit is 268,435,456",
        ),
    ],
    ids=["deep", "very deep", "payload", "digits", "blob"],
)
def test_an_event_beyond_the_limits_is_refused_and_one_at_them_is_kept(make, complaint):
    with ledger.open() as opened:
        with pytest.raises(ledger.InputError, match=complaint):
            opened.append(make())
        assert opened.append(run("r", args={"a": nested(62)}))[0].position == 1


def test_the_types_that_opening_checks_are_those_that_there_are():
    assert dict(EVENT_TYPES.keys()) == schema.KNOWN_TYPES
