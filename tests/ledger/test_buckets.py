"""Runs, exports and reports in moto's S3 server."""

import gzip
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ledger
from ledger.buckets import mirror, mirrored, objects, open_bytes
from ledger.files import scratch_folder
from tests import prime_rl
from tests.buckets import serving
from tests.made_up_runs import flatterer, rows_of, saved

WRITTEN = Path(__file__).parent / "importers/formats/written"


@pytest.fixture(scope="module")
def server():
    with serving() as made:
        yield made


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    monkeypatch.setattr(objects, "_PAUSES_S", (0,))
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    Path("scratch").mkdir()
    server.reset()
    yield server
    assert list(Path("scratch").glob("ledger-*")) == []


@pytest.fixture
def streamed(monkeypatch):
    """Every object counts as a large one."""
    monkeypatch.setattr(mirror, "_SMALL", -1)


def lines(steps=12, seed=0):
    return Path(saved(rows_of(flatterer, steps, seed=seed))).read_bytes()


def several_formats(folder):
    shutil.copytree(WRITTEN / "harbor/shell", folder / "harbor")
    shutil.copytree(WRITTEN / "mini-swe-agent", folder / "swe")
    for name in ("eval", "trl/completions", "trl/checkpoint-2"):
        (folder / name).mkdir(parents=True)
    (folder / "eval/results.jsonl.gz").write_bytes(gzip.compress(lines(0)))
    (folder / "eval/metadata.json").write_text('{"env_id": "chat", "model": "m"}')
    for step in (1, 2, 3):
        table = {"step": [step] * 2, "prompt": [f"q{step}"] * 2, "completion": ["a", "b"], "right": [0.0, 1.0]}
        table["advantage"] = [-0.5, 0.5]
        pq.write_table(pa.table(table), folder / f"trl/completions/completions_{step:05d}.parquet")
    logged = [{"step": n, "reward": 1.0, "rewards/right/mean": 0.5} for n in (1, 2, 3)]
    (folder / "trl/checkpoint-2/trainer_state.json").write_text(json.dumps({"log_history": logged}))
    (folder / "trl/checkpoint-2/model.safetensors").write_bytes(b"weights")


def events_in(path):
    with ledger.open(path) as opened:
        return [stored.event for stored in opened.read()]


def gets(bucket):
    return [request for request in bucket.requests if request.method == "GET" and not request.query]


def test_runs_are_the_same_in_a_bucket_of_several_pages_as_on_a_disk(bucket, cli, monkeypatch, streamed):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "7")
    several_formats(Path("all"))
    bucket.sync("all", "team/all")
    bucket.put("team/all/eval/", b"")
    found = cli("import", "s3://runs/team/all/", "--format", "json").json
    cli("import", "all", "--ledger", "disk.db")
    assert [each["path"].removeprefix("s3://runs/team/all/") for each in found] == ["eval/results.jsonl.gz", "harbor", "swe", "trl"]  # fmt: skip
    assert events_in("ledger.db") == events_in("disk.db")
    assert sum("continuation-token" in request.query for request in bucket.requests) >= 4
    assert [request for request in gets(bucket) if "safetensors" in request.path] == []
    assert b"made-up-" not in Path("ledger.db").read_bytes()


@pytest.mark.parametrize("part", ["eval/results.jsonl.gz", "trl/completions", "swe/toy__kit-1/toy__kit-1.traj.json"])
def test_a_part_of_a_run_is_read_with_the_files_around_it_and_no_other_run_is_listed(bucket, cli, part):
    several_formats(Path("all"))
    bucket.sync("all", "all")
    assert cli("import", f"s3://runs/all/{part}").status == cli("import", f"all/{part}", "--ledger", "disk.db").status
    assert events_in("ledger.db") == events_in("disk.db") != []
    listed = {request.query["prefix"][0] for request in bucket.requests if "prefix" in request.query}
    assert {prefix.split("/")[1] for prefix in listed} == {part.split("/")[0]}
    assert not any("toy__kit-2" in prefix for prefix in listed)


def test_a_large_object_takes_no_room_on_the_disk(bucket, streamed):
    bucket.put("big/run.jsonl", content := lines())
    used = []

    def measure(*_):
        used.extend((file.stat().st_size, file.stat().st_blocks) for file in Path("scratch").rglob("run.jsonl"))

    with ledger.open() as opened:
        assert opened.import_runs("s3://runs/big", progress=measure)[0].rollouts == 288
    assert set(used) == {(len(content), 0)}


def test_a_dropped_connection_is_tried_again_and_an_outage_is_never_taken_for_the_end_of_a_file(bucket, cli, sql):
    bucket.put("run.jsonl.gz", gzip.compress(lines(), 0))
    bucket.drops = lambda request: request.range and not request.range.startswith("bytes=0-")
    ran = cli("import", "s3://runs/run.jsonl.gz")
    assert (ran.status, "error: Cannot read s3://runs/run.jsonl.gz" in ran.err, "damaged" in ran.err) == (
        1,
        True,
        False,
    )
    bucket.drops = lambda request: request.method == "GET" and len(bucket.requests) % 3 == 0
    assert cli("import", "s3://runs/run.jsonl.gz", "--format", "json").json[0]["rollouts"] == 288
    assert sql("SELECT count(*), count(DISTINCT run_id) FROM rollouts") == [(288, 1)]


def test_an_object_may_grow_while_it_is_read_but_two_versions_are_never_mixed(bucket):
    bucket.put("run.jsonl", first := lines())
    with mirrored([Path("s3://runs/run.jsonl")], scratch_folder) as (path,):
        with open_bytes(path) as growing:
            start = growing.read(10)
            bucket.put("run.jsonl", first + first)
            assert start + growing.read() == first
        with open_bytes(path) as rewritten, pytest.raises(ledger.LedgerError, match="was rewritten"):
            rewritten.read(10)
            bucket.put("run.jsonl", lines(24, seed=1))
            rewritten.read()


def follow(bucket, monkeypatch, *changes):
    """Makes one change to the folder `out` before each poll. Gives the steps reported, and each poll's requests."""
    polls, steps, pending, catch_up = [], [], list(changes), mirror.Mirror.catch_up

    def after_a_change(self, *, everything):
        if not everything and not pending:
            raise KeyboardInterrupt
        if not everything:
            pending.pop(0)()
            bucket.sync("out", "out")
            bucket.requests = []
            polls.append(bucket.requests)
        catch_up(self, everything=everything)

    monkeypatch.setattr(mirror, "POLL_S", 0)
    monkeypatch.setattr(mirror.Mirror, "catch_up", after_a_change)
    monkeypatch.setattr("time.sleep", lambda _: None)
    with ledger.open() as opened, pytest.raises(KeyboardInterrupt):
        opened.import_runs("s3://runs/out", follow=True, each_step=lambda rates: steps.append(rates.step))
    return steps, polls


def nothing():
    pass


def test_a_follower_lists_only_the_last_steps_and_reads_only_new_ones(bucket, monkeypatch, cli):
    def train(*steps):
        for step in steps:
            made = [prime_rl.stamped(prime_rl.episode(f"e{step}", "x", 1), "run", step, f"g{step}")]
            prime_rl.append("out", step, "train/all", made)
            prime_rl.train_on("out", step, [made])

    steps, polls = follow(bucket, monkeypatch, lambda: train(*range(1, 13)), nothing, lambda: train(13), nothing)
    assert steps == list(range(1, 14))
    listed = {request.query["prefix"][0] for request in polls[2] if "prefix" in request.query}
    assert listed == {"out/", "out/rollouts/", *(f"out/rollouts/step_{n}/" for n in (4, 10, 11, 12, 13))}
    assert [{request.path.split("/")[4] for request in poll if not request.query} for poll in polls[1:]] == [set(), {"step_13"}, set()]  # fmt: skip
    assert cli("import", "out", "--format", "json").json[0]["new_events"] == 0


def test_a_follower_reads_a_stream_from_where_it_stopped_through_an_outage_and_a_sealed_chunk(
    bucket, monkeypatch, cli, caplog
):
    out = prime_rl.Stream("out", 10**9)

    def train(step, padding=1):
        out.arrive(step, made := [prime_rl.stamped(prime_rl.episode(f"e{step}", "x" * padding, 1), "run", step, "g")])
        prime_rl.train_on(out, step, [made])

    def outage(on):
        bucket.drops = lambda request: on

    steps, polls = follow(
        bucket, monkeypatch, lambda: train(1, 10**6), lambda: train(2), lambda: outage(True),
        lambda: (outage(False), train(3), out.seal("stream"), train(4)), nothing,
    )  # fmt: skip
    assert steps == [1, 2, 3, 4]
    assert sum(request.sent for request in polls[1]) < 10**5 < 10**6 < sum(request.sent for request in polls[0])
    assert "Cannot list s3://runs/out" in caplog.text
    assert cli("import", "out", "--format", "json").json[0]["new_events"] == 0


def test_a_run_is_audited_from_a_bucket_and_its_exports_and_report_are_written_to_one(bucket, cli):
    bucket.put("saved/results.jsonl", lines(0) + b"{broken\n")
    bucket.put("saved/metadata.json", b'{"env_id": "chat"}')
    bucket.put("saved/../../outside.jsonl", b"{}")
    ran = cli("audit", "s3://runs/saved", "--format", "json")
    assert "s3://runs/saved/results.jsonl: left out line 25" in ran.err
    assert "Skipped s3://runs/saved/../../outside.jsonl" in ran.err
    run = ran.json["imports"][0]["run_id"]
    assert cli("report", "-o", "s3://runs/to/audit.html").err.endswith("Wrote s3://runs/to/audit.html.\n")
    assert cli("export", "rewards", "-o", "s3://runs/to/rewards.parquet").status == 0
    assert [cli("export", "--run", run, "-o", "s3://runs/to").status for _ in range(2)] == [0, 0]
    assert cli("export", "SELECT error('half way')", "-o", "s3://runs/to/failed.csv").status == 2
    assert (
        "s3://runs/saved holds a run that verifiers saved" in cli("export", "--run", run, "-o", "s3://runs/saved").err
    )
    assert [key[3:] for key in bucket.names() if key.startswith("to/")] == ["audit.html", "metadata.json", "results.jsonl", "rewards.parquet"]  # fmt: skip
    assert pq.read_table(pa.BufferReader(bucket.get("to/rewards.parquet"))).num_rows == 24
    assert bucket.get("to/audit.html").rstrip().endswith(b"</html>")
    assert "Cannot write s3://none/a.csv" in cli("export", "runs", "-o", "s3://none/a.csv").err
    assert not Path("s3:").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["import", "s3://runs/none"], "There is nothing at s3://runs/none."),
        (["import", "s3://none/run"], "There is nothing at s3://none/run."),
        (["import", "s3://runs/notes.txt"], "s3://runs/notes.txt is in an unknown format"),
        (["import", "s3://id:hunter2@runs/run"], "Leave the credentials out"),
        (["import", "nosuch://runs/run"], "Cannot use nosuch://runs/run"),
        (["import", "gs://runs/run"], "pip install '.[gs]'"),
        (["runs", "--ledger", "s3://runs/ledger.db"], "in PostgreSQL if"),
        (["runs", "--ledger", "sqlite:///s3://runs/ledger.db"], "in PostgreSQL if"),
    ],
)
def test_a_mistake_is_named(bucket, cli, monkeypatch, arguments, words):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    bucket.put("notes.txt", b"Some notes.\n")
    ran = cli(*arguments)
    assert (ran.status, words in ran.err, "hunter2" in ran.err) == (2, True, False), ran.err
