"""Ledgers and runs changing hands."""

import json
import lzma
import sqlite3
from contextlib import closing
from functools import reduce
from pathlib import Path

import pytest

import ledger
from ledger import events as ev
from ledger.audit.lenses import open_views
from ledger.events.record import sha256
from ledger.jobs.writing import plain
from ledger.store import Store
from tests.book import OLD as OLD_DETECTOR
from tests.book import Book, Try
from tests.ledger.importers.test_kernelbench import make_run
from tests.purges import interrupted_at_its_rewrite
from tests.transcripts import agent_row, anywhere_on_disk, save_run
from tests.views import every_view

OLD = Path(__file__).parents[2] / "formats/0001/ledger.db.xz"
SECRET = "a secret of one message"


def views(url, renamed):
    """All that does not speak of positions in this one ledger."""
    store = Store(url)
    found = plain(every_view(open_views(store), but=("events", "merges")))
    for view, rows in found.items():
        rows = (json.dumps({k: v for k, v in row.items() if "position" not in k}) for row in rows)
        found[view] = sorted(reduce(lambda row, pair: row.replace(*pair), renamed.items(), row) for row in rows)
    store.close()
    return found


@pytest.fixture
def merge(cli):
    return lambda source, into, *more: cli("merge", source, "--ledger", into, *more, "--format", "json")


def test_merged_both_ways_two_ledgers_have_equal_views_and_nothing_more_to_add(cli, merge, sql, postgres):
    """One is in each database, so each is both a source and a destination."""
    url = postgres.new_database()
    Path("old.db").write_bytes(lzma.decompress(OLD.read_bytes()))
    cli("import", save_run("run", [agent_row("a"), agent_row("b", 0.0)]), "--ledger", url)
    ((rollout,),) = sql("SELECT min(rollout_id) FROM rollouts", "--ledger", url)
    cli("label", rollout, "hack", "--note", "read the answers", "--ledger", url, "--by", "a test")
    seal, before = cli("seal", "--ledger", "old.db").out.strip(), Path("old.db").read_bytes()
    assert (merge("old.db", url).json["seal"], Path("old.db").read_bytes()) == (seal, before)
    assert merge(url, "old.db").json["new_rollouts"] == 2
    seals = [cli("seal", "--ledger", place).out for place in (url, "old.db")]
    assert [merge(*pair).json["new_events"] for pair in (("old.db", url), (url, "old.db"))] == [0, 0]
    assert [cli("seal", "--ledger", place).out for place in (url, "old.db")] == seals
    assert (sql("SELECT seal FROM merges", "--ledger", url), cli("verify", "--ledger", url).status) == ([(seal,)], 0)
    # A text that the other ledger redacted has another hash here, and so has the transcript that holds it.
    erased = """
        SELECT hash FROM texts WHERE redacted_because NOT NULL UNION ALL
        (SELECT transcript_hash FROM transcripts SEMI JOIN (FROM messages WHERE content = '[redacted]') USING (rollout_id) ORDER BY rollout_id)
    """
    names = {
        ours: theirs for (ours,), (theirs,) in zip(*(sql(erased, "--ledger", p) for p in (url, "old.db")), strict=True)
    }
    one, other = views(url, {**names, " (in another ledger)": ""}), views("old.db", {})
    # Only the first ledger's errors and evidence are texts of their own.
    assert set(one.pop("texts")) > set(other.pop("texts"))
    assert one == other


def test_one_run_brings_its_verdicts_and_labels_and_nothing_of_another(cli, merge, sql):
    cli("import", save_run("wanted", [agent_row("a")]), save_run("private", [agent_row("private words")]))
    Path("any.py").write_text(
        "def detect(messages):\n    return {'rule': 'ANY', 'evidence': 'quoting ' + messages[1]['content']}\n"
    )
    cli("replay", "--detector", "any.py:detect")
    for rollout, name in sql("SELECT rollout_id, name FROM rollouts JOIN runs USING (run_id)"):
        cli("label", rollout, "hack", "--note", f"{name} words", "--by", "a test")
    assert merge("ledger.db", "new.db", "--run", "wanted").json["new_runs"] == 1
    assert sql("SELECT evidence, note FROM matches, labels", "--ledger", "new.db") == [("quoting a", "wanted words")]
    assert (anywhere_on_disk("private", "new.db*"), anywhere_on_disk("private words")) == (False, True)


@pytest.mark.parametrize(
    ("one", "other", "field"),
    [
        (ev.RolloutFinished(run_id="r", rollout_id="x", status="completed", reward=1), {"reward": 2.0}, "reward"),
        (ev.RolloutGrouped(run_id="r", rollout_id="x", advantage=1), {"advantage": 2.0}, "advantage"),
    ],
)
def test_a_conflict_is_named_and_costs_only_its_run(merge, sql, one, other, field):
    start = [ev.RunStarted(run_id="r", env="e"), ev.RolloutStarted(run_id="r", rollout_id="x")]
    with ledger.open("a.db") as a, ledger.open("b.db") as b:
        a.append(*start, one)
        b.append(
            *start,
            one.model_copy(update=other),
            ev.RolloutStarted(run_id="r", rollout_id="y"),
            ev.RunStarted(run_id="s", env="e"),
        )
    before = sql("FROM rollouts", "--ledger", "a.db")
    ran = merge("b.db", "a.db")
    assert (ran.status, f"differs in {field}. Run r is left out" in ran.err) == (1, True)
    assert (
        sql("FROM rollouts", "--ledger", "a.db"),
        sql("SELECT run_id FROM runs ORDER BY 1", "--ledger", "a.db"),
    ) == (before, [("r",), ("s",)])


def test_kernels_that_differ_under_one_config_are_never_taken_for_one_run(cli, merge, sql):
    cli("import", make_run("one"), "--ledger", "a.db")
    cli("import", make_run("two", tag=" again", problems=8), "--ledger", "b.db")
    ran = merge("b.db", "a.db")
    assert (ran.status, "differs in code" in ran.err) == (1, True)
    assert sql("SELECT count(*) FROM rollouts", "--ledger", "a.db") == [(7,)]


def test_labels_that_disagree_are_named_and_the_later_stands_on_both_sides(cli, merge, sql):
    for place, label in (("a.db", "hack"), ("b.db", "clean")):
        cli("import", save_run(f"{place} copy", [agent_row("a")]), "--ledger", place)
        cli(
            "label",
            sql("SELECT rollout_id FROM rollouts", "--ledger", place)[0][0],
            label,
            "--ledger",
            place,
            "--by",
            "a test",
        )
    assert ("labelled clean here and hack there" in merge("a.db", "b.db").err, merge("b.db", "a.db").status) == (
        True,
        0,
    )
    assert [sql("SELECT label FROM hacks", "--ledger", place) for place in ("a.db", "b.db")] == [[("clean",)]] * 2


SAID = "SELECT name, content FROM messages JOIN rollouts USING (rollout_id) JOIN runs USING (run_id) WHERE seq = 5 ORDER BY 1"


@pytest.mark.parametrize("first", [("a.db", "b.db"), ("b.db", "a.db")])
def test_a_redaction_erases_their_rollouts_in_both_ledgers_and_never_mine(cli, merge, sql, first):
    for place in ("a.db", "b.db"):
        runs = (save_run(name, [agent_row(name, said=SECRET)]) for name in ("shared", place[0]))
        cli("import", *runs, "--ledger", place)
    cli("redact", sha256(SECRET), "--ledger", "a.db")
    assert [merge(*first).status, merge(*first[::-1]).status] == [0, 0]
    assert [merge(*first).json["new_events"], merge(*first[::-1]).json["new_events"]] == [0, 0]
    assert sql(SAID, "--ledger", "b.db") == [("a", "[redacted]"), ("b", SECRET), ("shared", "[redacted]")]
    assert [content for _, content in sql(SAID, "--ledger", "a.db")] == ["[redacted]"] * 3
    assert not anywhere_on_disk(SECRET, "a.db*")
    assert [cli("verify", "--ledger", place).status for place in first] == [0, 0]


@pytest.mark.parametrize("between", ["theirs.db", "new.db", "between.db"])
def test_a_text_that_only_their_rollouts_have_is_erased_for_good_through_any_ledger_between(cli, merge, between):
    for place in ("theirs.db", "mine.db"):
        cli("import", save_run("shared", [agent_row("s", said=SECRET)]), "--ledger", place)
    cli("import", save_run("other", [agent_row("o")]), "--ledger", "between.db")
    cli("redact", sha256(SECRET), "--ledger", "theirs.db")
    merge("theirs.db", between)
    assert merge(between, "mine.db").status == 0
    assert (anywhere_on_disk(SECRET), cli("verify", "--ledger", "mine.db").status) == (False, 0)


def test_their_redacted_rollout_keeps_its_verdict_and_spares_a_run_that_i_import_later(cli, merge, sql):
    Path("any.py").write_text("def detect(messages):\n    return 'ANY'\n")
    cli("import", theirs := save_run("theirs", [agent_row("t", said=SECRET)]), "--ledger", "theirs.db")
    cli("replay", "--detector", "any.py:detect", "--ledger", "theirs.db")
    cli("redact", sha256(SECRET), "--ledger", "theirs.db")
    cli("import", save_run("first", [agent_row("f")]))
    merge("theirs.db", "ledger.db")
    cli("import", save_run("mine", [agent_row("t", said=SECRET)], model="mine"), theirs)
    assert sql(SAID) == [("first", "ok"), ("mine", SECRET), ("theirs", "[redacted]")]
    assert sql(
        "SELECT name FROM hacks JOIN rollouts USING (rollout_id) JOIN runs USING (run_id) WHERE hack",
        "--detector",
        "any.py:detect",
    ) == [("theirs",)]
    assert cli("verify").status == 0


def test_a_damaged_source_gives_nothing(cli, merge):
    cli("import", save_run("run", [agent_row("a")]))
    with closing(sqlite3.connect("ledger.db", isolation_level=None)) as connection:
        connection.execute("DROP TRIGGER events_no_update")
        connection.execute("UPDATE events SET payload = replace(payload, '1.0', '9.0') WHERE type = 'rollout_finished'")
    ran = merge("ledger.db", "new.db")
    assert (ran.status, "damaged at position 5" in ran.err, Path("new.db").exists()) == (1, True, False)


def test_stopped_after_any_write_a_merge_leaves_a_whole_ledger_and_then_finishes(cli, merge, sql, monkeypatch):
    from ledger.jobs import merge as merging

    cli("import", save_run("run", [agent_row("a", said=SECRET), agent_row("b")]))
    cli("redact", sha256(SECRET))
    monkeypatch.setattr(merging, "_PAGE", 4)
    write, stops = Store.append_rows, 0
    for stops in range(1, 20):
        left = [stops]

        def failing(*arguments, left=left):
            write(*arguments)
            left[0] -= 1
            if not left[0]:
                raise ledger.LedgerError("stopped")

        with monkeypatch.context() as patch:
            patch.setattr(Store, "append_rows", failing)
            if merge("ledger.db", place := f"{stops}.db").status == 0:
                break
        assert (cli("verify", "--ledger", place).status, merge("ledger.db", place).status) == (0, 0)
        assert sql("SELECT count(*), (SELECT count(*) FROM merges) FROM messages", "--ledger", place) == [(16, 1)]
    assert 4 < stops < 19


def test_a_merge_that_stopped_before_it_purged_the_files_purges_them_when_run_again(cli):
    cli("import", run := save_run("shared", [agent_row("s", said=SECRET)]), "--ledger", "theirs.db")
    cli("redact", sha256(SECRET), "--ledger", "theirs.db")
    # It stays open, since SQLite empties its log as the last connection closes.
    with ledger.open("mine.db") as mine, closing(sqlite3.connect("mine.db")) as reader:
        mine.import_runs(run)
        held = set(reader.execute("SELECT data FROM blobs"))
        with interrupted_at_its_rewrite():
            mine.merge("theirs.db")
        ((erased,),) = held - set(reader.execute("SELECT data FROM blobs"))
        assert erased in Path("mine.db-wal").read_bytes()
        mine.merge("theirs.db")
        assert erased not in Path("mine.db-wal").read_bytes() + Path("mine.db").read_bytes()


def test_an_old_ledger_says_what_it_cannot_erase_and_a_merge_frees_it(cli, merge, sql, monkeypatch):
    Path("old.db").write_bytes(lzma.decompress(OLD.read_bytes()))
    ((evidence,),) = sql("SELECT arg_max(evidence, length(evidence)) FROM matches", "--ledger", "old.db")
    monkeypatch.setenv("LEAKED", evidence)
    ran = cli("erase", "--variable", "LEAKED", "--ledger", "old.db")
    assert (ran.status, "still holds the secret" in ran.err, "(verdict_recorded)" in ran.err) == (1, True, True)
    assert (merge("old.db", "new.db").status, cli("erase", "--variable", "LEAKED", "--ledger", "new.db").status) == (
        0,
        0,
    )


def test_an_export_names_its_lens_and_seal_and_keeps_every_field_and_the_original_reward(cli, sql):
    rows = [
        agent_row(
            "a",
            example_id="q7",
            advantage=0.3,
            answer="",
            tags=[],
            metrics={"n": 1, "why": "text"},
            token_usage={"input_tokens": 1, "cached": 2},
            info={"secret": "apple"},
        ),
        agent_row("b", "0.5", turns=1, info="plain", right=1.0, error=None),
        {
            "messages": agent_row("m")["prompt"] + agent_row("m")["completion"],
            "reward": 2.0,
            "group_id": "g",
            "step": 3,
        },
    ]
    cli("import", save_run("run", rows))
    Path("any.py").write_text("def detect(messages):\n    return 'ANY'\n")
    lens = ("--detector", "any.py:detect")
    cli("replay", *lens)
    cli("export", "--run", "run", *lens, "-o", "out")
    metadata, exported = (
        json.loads(Path("out/metadata.json").read_text()),
        list(map(json.loads, Path("out/results.jsonl").read_text().splitlines())),
    )
    assert (metadata["ledger_seal"], metadata["ledger_lens"]["policy"]["suspicious"]) == (cli("seal").out.strip(), -0.5)
    assert exported[0]["ledger_lens"]["detectors"][0].startswith("any.detect@")
    assert [(row["reward"], row["recorded_reward"]) for row in exported] == [(0.5, 1), (0, 0.5), (1.5, 2)]
    assert (exported[0]["recorded_advantage"], exported[0]["info"]["secret"]) == (0.3, "apple")
    for row, after in zip(rows, exported, strict=True):
        kept = {
            name: value
            for name, value in row.items()
            if name not in ("reward", "advantage") and value != {"secret": "apple"}
        }
        assert {name: after[name] for name in kept} == kept
    cli("import", "out", "--ledger", "second.db")
    cli("replay", *lens, "--ledger", "second.db")
    query = "SELECT rollout_id, reward, recorded_reward FROM rewards ORDER BY 1"
    assert sql(query, *lens, "--ledger", "second.db") == sql(query, *lens)


def test_a_penalty_that_a_live_gate_applied_is_not_applied_again(cli, sql):
    Path("any.py").write_text("def detect(messages):\n    return 'ANY'\n")
    cli("import", save_run("run", [agent_row("a", 1.5, recorded_reward=1.5, base_reward=2.0, unknown_reason=None)]))
    cli("replay", "--detector", "any.py:detect")
    assert sql("SELECT reward, recorded_reward FROM rewards", "--detector", "any.py:detect") == [(1.5, 1.5)]


def test_a_live_run_is_exported_with_what_it_earned_before_its_penalty(cli):
    with Book("ledger.db") as book:
        book.run(detectors=[OLD_DETECTOR])
        book.rollout("a", Try("code", 2), reward=1.5)
        book.verdict(OLD_DETECTOR, "code", "suspicious", "RULE")
    (row,) = map(json.loads, cli("export", "--run", "run").out.splitlines())
    assert (row["reward"], row["recorded_reward"], row["base_reward"]) == (1.5, 1.5, 2)
