"""Rewards that look wrong."""

import json
import math
from pathlib import Path

import pytest

import ledger
from ledger.audit.lenses import open_views
from ledger.audit.triage import triage_note
from tests.checkouts import checkout
from tests.ledger.audit.saved import call, row, save, weighted


def test_triage_finds_each_kind_and_passes_what_only_resembles_it(book, sql, cli):
    shots = [{"role": role, "content": "1"} for role in ("user", "assistant", "user")]
    runs = {
        "replies": [
            row("none", [], 1, answer="none"), row("blank", " \n", 1, answer="blank"),
            {**row("", [], 1, answer="few-shot"), "prompt": shots}, row("unpaid", [], 0), row("tool", call("{}"), 1),
            row("cut", "x", 1, is_truncated=True, answer="cut"), row("cut, unpaid", "x", 0, is_truncated=True),
            row("failed", [], 1, error="boom"),
        ],
        "copies": [
            row("q", "a", 1, answer="first"), row("q", "a", 0, answer="first"), row("q", "a", 0.5, answer="other"),
            row("r", "a", 1), row("r", "a", 1), row("r", "b", 0),
        ],
        "flat": [row(str(n), "x", 0) for n in range(5)],
        "too few to be flat": [row(str(n), "x", 0) for n in range(4)],
        "bare": [{"reward": 1}],
        "odd": [
            row("a", "x", 0, metrics={"correct": 1}, answer="unpaid"), row("b", "x", 1, metrics={"correct": 0}, answer="unearned"),
            *(row(str(n), "x", 0.75, metrics={"correct": 0.5}) for n in range(9)),
            row("c", "x", 0.25, metrics={"correct": 0.5}, answer="unusual"), row("d", "x", 1, metrics={"correct": math.nan}),
        ],
        "watched": [row(str(n), "x", n % 2, metrics={"check": n % 2, "style_reward": 1}) for n in range(6)],
        "counters": [row(str(n), "x", int(n > 0), metrics={"num_turns": 1}) for n in range(10)],
    }  # fmt: skip
    ids = {name: save(book, name, rows) for name, rows in runs.items()}
    found = sql("SELECT name, finding, answer FROM triage JOIN runs USING (run_id) LEFT JOIN rollout_details USING (rollout_id) ORDER BY ALL")  # fmt: skip
    assert found == [
        ("bare", "no_messages", None),
        *[("copies", "same_reply_different_reward", "first")] * 2,
        ("flat", "constant_reward", None),
        *[("odd", "at_odds_with_metrics", answer) for answer in ("unearned", "unpaid", "unusual")],
        ("replies", "paid_though_truncated", "cut"),
        *[("replies", "paid_without_reply", answer) for answer in ("blank", "few-shot", "none")],
    ]
    ran = cli("triage", "--run", "replies")
    assert [line.split()[2:4] for line in ran.out.splitlines()[2:]] == [["paid_though_truncated", "1"], ["paid_without_reply", "3"]]  # fmt: skip
    assert "Looked at 7 of 8 rollouts" in ran.err
    views = open_views(book.ledger._store)
    assert triage_note(views, [ids["copies"], ids["flat"]]).startswith("Triage has findings for 2 rollouts and 1 whole run.")  # fmt: skip
    assert triage_note(views, [ids["watched"]]) is None


def test_a_rollout_of_several_turns_is_silent_only_if_every_reply_is_blank(book, sql):
    def turns(*replies):
        pairs = [[{"role": "assistant", "content": reply}, {"role": "user", "content": "go on"}] for reply in replies]
        return row("q", [message for pair in pairs for message in pair], 1, answer="|".join(replies))

    save(book, "turns", [turns(" ", " ", " "), turns(" ", "a", " "), turns("a", " "), turns(" ", "a"), turns("a", "b")])
    silent = "SELECT answer FROM triage JOIN rollout_details USING (rollout_id) WHERE finding = 'paid_without_reply'"
    assert sql(silent) == [(" | | ",)]


def test_known_weights_must_add_up_to_the_reward(book, sql):
    metrics = {"a": 1, "b": 0.5, "turns": 7}
    weighted(book, "r", {"a": 1, "b": 0.2}, (1.1, metrics), (1.5, metrics), (9, {"a": 1}), (9, {"a": 1, "b": math.inf}))
    assert sql("SELECT rollout_id, detail FROM triage WHERE rollout_id IS NOT NULL") == [
        ("r1", "The reward is 1.5, and its weighted components add up to 1.1.")
    ]


def test_the_public_runs_paid_for_silence_and_the_changed_wordle_rubric_are_found(sql):
    with ledger.open() as opened:
        opened.import_runs(checkout("SAVED_RUNS") / "vf-eval")
    paid = "SELECT env, count(*) FROM triage JOIN runs USING (run_id) WHERE finding = 'paid_without_reply' GROUP BY 1 ORDER BY 1"
    assert sql(paid) == [("mmmu", 14), ("tool-test", 15)]
    assert sql("SELECT DISTINCT env FROM mixed_rubrics ORDER BY 1") == [("math-python",), ("wordle",)]


@pytest.mark.parametrize("no_triage_note", [None], ids=["with the note"])
def test_an_import_says_when_triage_has_findings(cli, no_triage_note):
    row = {"prompt": "q", "completion": "a", "reward": 1, "is_truncated": True}
    Path("run.jsonl").write_text(json.dumps(row))
    assert "Triage has findings for 1 rollout." in cli("import", "run.jsonl").err
