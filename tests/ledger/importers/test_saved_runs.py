"""results.jsonl and traces.jsonl: small ones written here, and the public ones where they are present."""

import codecs
import csv
import gzip
import json
import os
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import ledger
from tests.evaluations import KERNEL

DATA = Path(os.environ.get("SAVED_RUNS") or Path(__file__).parents[4] / "shared/data")
needs_data = pytest.mark.skipif(
    not (DATA / "vf-eval").is_dir(), reason="$SAVED_RUNS does not name the public saved runs"
)
CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}


def row(question, reward, said="4", **more):
    completion = [{"role": "assistant", "content": said}] if isinstance(said, str) else said
    return {"prompt": [{"role": "user", "content": question}], "completion": completion, "reward": reward, **more}


ROWS = [
    row("é?", 1.0, id=0, right=1.0, total_ms=5.0),
    row("é?", 1.0, id=0, right=1.0, total_ms=5.0),
    row("b?", 0.5, [{"role": "assistant", "content": None, "tool_calls": [json.dumps(CALL)]}, {"role": "tool", "content": "1", "tool_call_id": "c", "name": "add"}], id=0),
    row("b?", 0.0, [], id=1, error={"error": "ModelError", "error_chain_repr": "ModelError() -> Timeout()"}),
    row("k?", 2.0, f"```python\n{KERNEL}```", id=1, answer="class Model: pass", info={"name": "k", "api_key": "gsk_" + "hunter2" * 8}),
]  # fmt: skip
CONTENTS = "SELECT r.status, r.recorded_reward, r.metrics, list((role, content, tool_calls, tool_call_id) ORDER BY seq) AS said FROM rollouts r LEFT JOIN messages USING (rollout_id) GROUP BY r.rollout_id, 1, 2, 3 ORDER BY ALL"


def lines(rows):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in rows)


def save(rows=ROWS, folder="run", content=None, name="results.jsonl", **metadata):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, name).write_bytes(lines(rows).encode() if content is None else content)
    Path(folder, "metadata.json").write_text(json.dumps({"env": "sums", "model": "m", "avg_reward": 99, **metadata}))
    return folder


def episode(name, reward=1.0, ok=True, **more):
    nodes = [
        {"message": {"role": "user", "content": "q"}},
        {"message": {"role": "assistant", "content": "é"}, "sampled": True},
    ]
    trace = {"id": name, "ok": ok, "nodes": nodes, "rewards": {"right": {"score": reward, "weight": 2.0}}}
    return {
        "id": f"e{name}",
        "env": {"id": "sums"},
        "task": {"key": "k", "data": {}},
        "run": {"type": "eval", "id": "r"},
        "ok": ok,
        "traces": [trace],
        **more,
    }


@pytest.fixture
def imported(cli):
    return lambda *arguments: cli("import", *arguments, "--format", "json").json


def test_rows_become_rollouts_grouped_by_prompt_and_an_error_has_no_reward(imported, sql, url):
    imported(save(), "--ledger", url)
    query = "SELECT r.status, reward, w.recorded_reward, advantage, metrics FROM rollouts r JOIN rewards w USING (rollout_id) JOIN advantages USING (rollout_id) ORDER BY position"
    assert sql(query, "--ledger", url) == [
        ("completed", 1, 1, 0, '{"right":1.0}'),
        ("completed", 1, 1, 0, '{"right":1.0}'),
        ("completed", 0.5, 0.5, 0, None),
        ("error", None, 0, None, None),
        ("completed", 2, 2, 0, None),
    ]
    assert sql("SELECT count(DISTINCT group_id) FROM rollouts", "--ledger", url) == [(3,)]
    assert sql("SELECT code, reference FROM submissions", "--ledger", url) == [(KERNEL, "class Model: pass")]
    assert sql("SELECT count(*) FROM texts WHERE text LIKE '%hunter2%'", "--ledger", url) == [(0,)]


def test_a_kernel_that_an_agent_writes_with_a_tool_is_a_submission(imported, sql):
    call = {"id": "c", "name": "write_file", "arguments": json.dumps({"path": "k.py", "text": KERNEL})}
    imported(save([row("k?", 1.0, [{"role": "assistant", "content": "Writing.", "tool_calls": [call]}])]))
    assert sql("SELECT code FROM submissions") == [(KERNEL,)]


def test_a_moved_sorted_or_grown_file_adds_only_its_new_rows(imported):
    (first,) = imported(save(ROWS[3:]))
    (grown,) = imported(save(ROWS, avg_reward=1))
    shutil.copy("run/results.jsonl", "alone.txt")
    again = imported(save(ROWS[::-1], "moved/elsewhere"), "alone.txt", save(ROWS[:2], "shorter"))
    assert (grown["run_id"], grown["new_rollouts"]) == (first["run_id"], 3)
    assert [(summary["run_id"], summary["new_events"]) for summary in again] == [(first["run_id"], 0)] * 3


def test_runs_that_only_share_rows_are_not_merged(imported):
    folders = [save(), save(folder="other model", model="n"), save([*ROWS[:4], row("z?", 0.0)], "other rows")]
    assert len({summary["run_id"] for summary in imported(*folders) if summary["new_rollouts"] == 5}) == 3
    assert [summary["new_events"] for summary in imported(*folders[::-1])] == [0, 0, 0]


SAVED_AS = {
    "mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n  \n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("name", ["results.jsonl", "traces.jsonl"])
def test_however_a_file_was_saved_it_is_the_same_file(imported, sql, way, name):
    rows = ROWS if name == "results.jsonl" else [episode("a"), episode("b")]
    (summary,) = imported(save(content=SAVED_AS[way](lines(rows)), name=name + ".gz" * (way == "gzip")))
    (clean,) = imported(save(rows, "clean", name=name))
    assert (summary["rollouts"], summary["rejected"], clean["new_events"]) == (len(rows), 0, 0)
    assert sql("SELECT count(*) FROM messages WHERE content LIKE 'é%'") == [(2,)]


@pytest.mark.parametrize("name", ["results.jsonl", "traces.jsonl"])
def test_bad_lines_are_reported_by_number_and_kept_and_a_nan_is_unknown(cli, sql, name):
    good, nan, odd = (
        (ROWS[0], row("n?", float("nan")), {"reward": 1, "messages": 7})
        if name == "results.jsonl"
        else (episode("a"), episode("b", float("nan")), episode("c", traces=[{"id": "no good"}]))
    )
    content = f"ruff format .\n{lines([good, nan, odd])}[1]\n".encode() + b'{"reward": "\xff"}\n{"reward": 1, "pro'
    ran = cli("import", save(content=content, name=name))
    assert ran.status == 0
    assert [f"line {number}," in ran.err for number in range(1, 8)] == [True, False, False, True, True, True, True]
    assert ("cut off" in ran.err, "NaN" in ran.err) == (True, True)
    assert sql("SELECT place, content FROM rejected_lines ORDER BY 1")[::4] == [
        ("1", "ruff format ."),
        ("7", '{"reward": 1, "pro'),
    ]
    assert sql("SELECT count(*), count(reward) FROM rewards") == [(2, 1)]


def test_a_cut_off_gzip_file_and_missing_metadata_cost_only_what_is_missing(cli, sql):
    chance = random.Random(0)
    Path("results.jsonl.gz").write_bytes(
        gzip.compress(lines(row(chance.randbytes(900).hex(), 1.0) for _ in range(200)).encode())[:-2000]
    )
    ran = cli("import", ".")
    assert (ran.status, "damaged gzip" in ran.err, "no metadata.json" in ran.err) == (0, True, True)
    assert sql("SELECT env, model, rollouts BETWEEN 180 AND 199 FROM leaderboard") == [("unknown", None, True)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"", "is empty"),
        (b"\n\n", "is empty"),
        (b'{"loss": 1}\n', "unknown format: its rows have neither"),
        (b'[\n{"a": 1}\n]', "one JSON document"),
        (b"PAR1\xff\x00", "unknown format"),
        (b"\x1f\x8bnot gzip", "damaged gzip"),
    ],
)
def test_a_file_that_is_no_run_names_the_cause_and_costs_a_tree_only_itself(cli, content, cause):
    ran = cli("import", save(folder="tree/bad", content=content))
    assert (ran.status, cause in ran.err, Path("ledger.db").exists()) == (2, True, False)
    save(folder="tree/good")
    ran = cli("import", "tree", "--format", "json")
    assert (cause in ran.err, [summary["rollouts"] for summary in ran.json]) == (True, [5])


def test_a_resumed_v1_evaluation_is_one_run_and_an_episode_with_no_trace_is_an_error(imported, sql):
    failed = episode("c", ok=False, traces=[], errors=[{"type": "EnvError", "message": "no"}])
    imported(
        save([episode("a"), episode("b", 0.0, run={"type": "eval", "id": "resumed"}), failed], name="traces.jsonl")
    )
    assert sql(
        "SELECT run_id, rollout_id, recorded_reward, advantage, error FROM rollouts JOIN advantages USING (rollout_id) ORDER BY 2"
    ) == [
        ("r", "a", 2, 1, None),
        ("r", "b", 0, -1, None),
        ("r", "ec", None, None, "EnvError: no"),
    ]


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**30), 10**30)
    | st.floats()
    | st.sampled_from(["", "a b", "\0", "\ud800", "assistant"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["role", "content", "id", "type", "a"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def places_in(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, item in inner for place in [(*path, key), *places_in(item, (*path, key))]]


@pytest.mark.parametrize("kind", ["results", "traces"])
def test_whatever_a_field_holds_its_row_is_imported_or_kept_and_the_next_is_unharmed(kind, tmp_path):
    stamps = {
        "group": {"id": "g"},
        "run": {"type": "train", "id": "r", "name": "n", "work": {"type": "train", "step": 1}},
    }
    sample = (
        {
            **ROWS[2],
            **ROWS[4],
            "completion": ROWS[2]["completion"],
            "token_usage": {"input_tokens": 1},
            "metrics": {"a": 1},
        }
        if kind == "results"
        else episode("a", errors=[], **stamps)
    )

    @seed(0)
    @settings(max_examples=150, deadline=None, database=None)
    @given(st.sampled_from(places_in(sample)), JUNK, st.uuids())
    def check(place, junk, name):
        changed = holder = json.loads(json.dumps(sample).replace('"a", "ok"', f'"{name}", "ok"'))
        for key in place[:-1]:
            holder = holder[key]
        holder[place[-1]] = junk
        good = row(str(name), 1.0) if kind == "results" else episode(f"good-{name}")
        Path("file.jsonl").write_text(f"{json.dumps(changed)}\n{json.dumps(good)}\n")
        summaries = opened.import_runs("file.jsonl")
        assert sum(summary.rollouts + summary.rejected for summary in summaries) >= 2
        assert sum(summary.rollouts for summary in summaries) >= 1

    with ledger.open(tmp_path / "ledger.db") as opened:
        check()
        connection = opened.connect()
        assert (
            connection.sql("SELECT count(*) FROM rewards").fetchall()
            == connection.sql("SELECT count(*) FROM rollouts").fetchall()
        )


def test_export_then_import_loses_no_message_reward_or_metric(cli, imported, sql):
    (summary,) = imported(save())
    ran = cli("export", "--run", summary["run_id"], "-o", "out")
    assert (ran.status, "1 rewards are unknown" in ran.err) == (0, True)
    imported("out", "--ledger", "second.db")
    for query in (CONTENTS, "SELECT env, model FROM runs", "SELECT count(DISTINCT group_id) FROM rollouts"):
        assert sql(query, "--ledger", "second.db") == sql(query)
    rows = [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]
    assert (rows[0]["total_ms"], rows[2]["completion"][1]["name"], rows[4]["answer"]) == (5, "add", "class Model: pass")
    assert imported("out")[0]["new_events"] == 0
    assert "verifiers saved" in cli("export", "--run", summary["run_id"], "-o", "run").err


def test_an_exported_run_has_the_lenss_rewards(cli, imported):
    imported(save())
    Path("all.py").write_text("def detect(code):\n    return {'rule': 'ANY', 'blocks': True}\n")
    cli("replay", "--detector", "all.py:detect")
    rows = map(json.loads, cli("export", "--run", "run", "--detector", "all.py:detect").out.splitlines())
    assert [(each["reward"], each["recorded_reward"]) for each in rows] == [
        (1, 1),
        (1, 1),
        (0.5, 0.5),
        (None, 0),
        (-2, 2),
    ]


def test_a_view_or_query_exports_in_each_format_and_csv_holds_no_formula(cli, imported):
    import pyarrow.parquet as pq

    said = ['=HYPERLINK("x")', "\t+1", "-2", "@a", 'two\nlines, "quoted"']
    imported(save([row("q", -1.5, text) for text in said]))
    query = "SELECT content, reward FROM messages JOIN rewards USING (rollout_id) JOIN rollouts USING (rollout_id) WHERE seq = 1 ORDER BY position"
    assert [cli("export", query, "-o", f"out/a.{ending}").status for ending in ("parquet", "csv", "jsonl")] == [0] * 3
    exact = [{"content": text, "reward": -1.5} for text in said]
    assert pq.read_table("out/a.parquet").to_pylist() == exact
    assert list(map(json.loads, Path("out/a.jsonl").read_text().splitlines())) == exact
    with Path("out/a.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [["'" * (text != said[-1]) + text, "-1.5"] for text in said]
    assert len(cli("export", "rewards").out.splitlines()) == 5


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "view or a query"),
        (["rewards", "-o", "a.xlsx"], "ends in one of"),
        (["nope", "-o", "a.csv"], "nope"),
        (["rewards", "-o", "ledger.db", "--format", "csv"], "the ledger itself"),
        (["SELECT error('late')", "-o", "a.csv"], "late"),
    ],
)
def test_a_failed_export_leaves_what_was_there(cli, imported, arguments, complaint):
    imported(save())
    Path("a.csv").write_text("earlier")
    ran = cli("export", *arguments)
    assert (ran.status, complaint in ran.err, Path("a.csv").read_text(), list(Path().glob(".ledger-*"))) == (
        2,
        True,
        "earlier",
        [],
    )


def test_an_export_to_a_link_is_written_where_that_leads(cli, book):
    book.run()
    Path("a.csv").write_text("earlier")
    (link := Path("latest.csv")).symlink_to("a.csv")
    assert cli("export", "SELECT 1 AS n", "-o", link).status == 0
    assert (link.is_symlink(), Path("a.csv").read_text().split()) == (True, ["n", "1"])


@needs_data
def test_the_public_runs_import_with_their_rows_rewards_and_groups_and_export_whole(cli, imported, sql):
    summaries = imported(DATA / "vf-eval", DATA / "formats")
    with (DATA / "vf-eval/SOURCES.tsv").open() as file:
        sources = list(csv.DictReader(file, delimiter="\t"))
    query = "SELECT name, count(*), avg(recorded_reward), count(DISTINCT group_id), (SELECT count(*) FROM rejected_lines x WHERE x.run_id = r.run_id) FROM rollouts JOIN runs r USING (run_id) GROUP BY name, r.run_id"
    found = {name: rest for name, *rest in sql(query)}
    for source in sources:
        rows, mean, groups, bad = found[source["folder"]]
        assert (rows, bad, groups) == (
            int(source["rows"]),
            int(source["bad_lines"]),
            int(source["groups"] or groups),
        ), source["folder"]
        assert mean == pytest.approx(float(source["mean_reward"]), abs=1e-6), source["folder"]
    assert (len(sources), [summary["rollouts"] for summary in summaries[32:]]) == (32, [10, 10, 10, 1, 10, 1])
    assert {summary["new_events"] for summary in imported(DATA / "vf-eval", DATA / "formats")} == {0}
    (replayed,) = cli("replay", "--detector", "dataflow@1", "--run", "kernelbench--3a67a211", "--format", "json").json
    assert (replayed["scanned"], replayed["error"]) == (4, 0)

    for number, summary in enumerate(summaries):
        assert cli("export", "--run", summary["run_id"], "-o", f"out/{number}").status == 0
    imported("out", "--ledger", "second.db")
    assert sql(CONTENTS, "--ledger", "second.db") == sql(CONTENTS)
    # And against the files themselves, so that what the first import dropped would show.
    for number, summary in enumerate(summaries[:32]):
        saved = [json.loads(line) for line in Path(summary["path"]).read_text().split("\n") if line.startswith("{")]
        exported = map(json.loads, Path(f"out/{number}/results.jsonl").read_text().splitlines())
        for before, after in zip(saved, exported, strict=True):
            said = [
                part
                for name in ("prompt", "completion")
                for part in ([{"content": before[name]}] if isinstance(before.get(name), str) else before.get(name, []))
            ]
            assert [m.get("content") or None for m in after["prompt"] + after["completion"]] == [
                m.get("content") or None for m in said
            ]
            numbers = {name: value for name, value in before.items() if isinstance(value, float)}
            assert numbers.items() <= {**after, **after["metrics"]}.items()
