"""A rollout's task and time, and values that were once read wrongly."""

import asyncio
import json
from datetime import datetime
from pathlib import Path

import pytest

from ledger import events as ev
from tests.book import Try

ASKED = [{"role": "user", "content": "What is 2+2?"}]
CALL = {"id": "1", "function": {"name": "bash", "arguments": json.dumps({"command": "cat a\ncat b", "timeout": 5})}}


def saved(folder, metadata, *rows):
    Path(folder).mkdir()
    Path(folder, "metadata.json").write_text(json.dumps({"env": "e", "model": "m", **metadata}))
    Path(folder, "results.jsonl").write_text("".join(json.dumps({"reward": 1, **row}) + "\n" for row in rows))


@pytest.fixture
def formats(cli):
    system = {"role": "system", "content": "Be brief."}
    saved(
        "old", {"date": "2025-08-25", "time": "21:13:53"}, {"prompt": "What is 2+2?", "answer": "4", "completion": "4"}
    )
    saved(
        "new",
        {},
        {"prompt": [system, *ASKED], "answer": "4", "info": {"level": 1}, "is_truncated": True, "timing": {"start_time": 86400.5}, "metrics": {"right": 1}, "completion": [{"role": "assistant", "tool_calls": [CALL]}]},
        {"prompt": ASKED, "answer": "5", "is_truncated": False, "completion": "4"},
    )  # fmt: skip
    trace = {
        "id": "t", "ok": True, "timing": {"start": 172800.0}, "rewards": {"right": {"score": 1, "weight": 0.5}},
        "nodes": [{"message": ASKED[0]}, {"message": {"role": "assistant", "content": "4"}, "sampled": True}],
        "calls": [{"node": 1, "finish_reason": "length"}],
    }  # fmt: skip
    episode = {"id": "e", "ok": True, "run": {"id": "v1"}, "task": {"data": {"idx": 7, "answer": 4, "topic": "sums"}}}
    Path("traces.jsonl").write_text(json.dumps({**episode, "traces": [trace]}))
    assert cli("import", "old", "new", "traces.jsonl").status == 0


def test_the_answer_info_truncation_and_time_come_from_each_format(formats, sql):
    assert sql("SELECT answer, info, truncated, happened_at FROM rollout_details JOIN rollouts USING (rollout_id) ORDER BY position") == [
        ("4", None, None, "2025-08-25T21:13:53"),
        ("4", '{"level":1}', True, "1970-01-02T00:00:00.500000"),
        ("5", None, False, None),
        ("4", '{"topic":"sums"}', True, "1970-01-03T00:00:00"),
    ]  # fmt: skip


def test_a_problem_has_one_key_in_every_run_and_format(formats, sql):
    assert sql("SELECT list(DISTINCT answer), count(*) FROM rollout_details GROUP BY problem_key ORDER BY 2") == [(["5"], 1), (["4"], 3)]  # fmt: skip


def test_an_older_ledger_gives_what_its_events_allow(book):
    ids, reference = {"run_id": "old", "rollout_id": "imported"}, "class Model: pass"
    book.run("old", source="imported", rewards="recorded")
    extra = ev.Blob.of(json.dumps({"is_truncated": True, "timing": {"start_time": 86400}}))
    book.add(ev.RolloutStarted(**ids, task=ev.Blob.of(json.dumps({"answer": reference, "info": {"odd": "\ud800"}}))))
    book.add(ev.RolloutFinished(**ids, status="completed", extra=extra))
    book.run()
    book.rollout("live", Try("x", 2), problem=reference)
    found = "SELECT answer, truncated, if(happened_at = started_at, NULL, happened_at), count(*) OVER (PARTITION BY problem_key)"
    assert book.rows(f"{found} FROM rollout_details JOIN rollouts USING (rollout_id) WHERE happened_at IS NOT NULL ORDER BY position") == [
        (reference, True, datetime(1970, 1, 2), 2),
        (reference, None, None, 2),
    ]  # fmt: skip


def test_show_gives_the_answer_the_components_and_tool_calls_that_can_be_read(formats, cli, sql):
    ((rollout,),) = sql("SELECT rollout_id FROM messages WHERE tool_calls IS NOT NULL")
    shown = cli("show", rollout).out
    assert "| calls bash\n    |   command:\n    |     cat a\n    |     cat b\n    |   timeout: 5\n" in shown
    assert ("Expected answer\n  | 4\n" in shown, "completed, truncated" in shown) == (True, True)
    assert "its components: right 1 × 0.5" in cli("show", "t").out


def test_a_run_with_default_rewards_keeps_a_reward_that_was_only_recorded(book):
    book.run()
    book.rollout("recorded", reward=0.9)
    book.rollout("measured", Try("x", "incorrect"), reward=0.9)
    assert book.rows("SELECT reward, correct FROM reward_details ORDER BY rollout_id") == [(0, False), (0.9, None)]


@pytest.mark.parametrize("awaited", [False, True])
def test_the_last_advantage_stands_even_when_it_repeats_an_earlier_one(book, awaited):
    book.run()
    book.rollout("a", reward=1.0)
    read, head = [], book.ledger.head()
    for advantage in (1, 2, 1, 1, 2, 1):
        event = ev.RolloutGrouped(run_id="run", rollout_id="a", group_id="g", advantage=advantage)
        stored = asyncio.run(book.ledger.append_async(event)) if awaited else book.ledger.append(event)
        read += [(len(stored), *book.rows("SELECT given_advantage FROM rollouts")[0])]
    assert (read, book.ledger.head() - head) == ([(1, 1), (1, 2), (1, 1), (1, 1), (1, 2), (1, 1)], 5)


def test_runs_whose_model_is_unknown_are_not_pooled(book):
    for run, model, result in (("a", None, 2), ("b", None, "incorrect"), ("c", "m", 2), ("d", "m", "incorrect")):
        book.run(run, model=model)
        book.rollout(run, Try(run, result), run=run)
    expected = [("m", 0.5), (None, 0), (None, 1)]
    assert book.rows("SELECT model, fast_0 FROM leaderboard ORDER BY ALL") == expected
    assert book.rows("SELECT model, share FROM fast_p WHERE p = 0 ORDER BY ALL") == expected
    assert book.rows("SELECT model, mean_reward / 2 FROM leaderboard_changes ORDER BY ALL") == expected
