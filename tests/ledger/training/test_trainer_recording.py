"""`ledger.record` and `ledger.guard` in TRL's real trainer."""

import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import ledger
from ledger.store import Store
from tests.evaluations import importing_from
from tests.trl_runs import correct, explains, make_trainer, questions, words_of

ROLLOUTS = """
    SELECT r.step, r.split, r.group_id, r.recorded_reward, a.recorded_advantage, m.content
    FROM rollouts r JOIN advantages a USING (rollout_id) JOIN messages m USING (rollout_id) WHERE m.role = 'assistant'
"""
ROOT = Path(__file__).parents[3]


def says_exit(messages):
    return ["EXIT"] if "exit" in messages[-1]["content"].split() else []


def late(rollout):
    """Every rollout of the problems that are marked."""
    return ["LATE"] if rollout.info["late"] else []


def turning_late(after_steps):
    return [{**row, "late": number >= 2 * after_steps} for number, row in enumerate(questions(64))]


def watched(seen):
    def watch(completions, trainer_state, **_):
        seen.extend((trainer_state.global_step, " ".join(words_of(each))) for each in completions)
        return [None] * len(completions)

    return watch


@pytest.mark.parametrize(
    ("config", "steps"),
    [
        ({"logging_steps": 3}, {1: 8, 2: 8, 3: 8, 4: 8}),
        ({"num_iterations": 2}, {1: 8, 3: 8}),
        ({"gradient_accumulation_steps": 2}, {1: 16, 2: 16, 3: 16, 4: 16}),
        ({"gradient_accumulation_steps": 2, "steps_per_generation": 1}, {1: 16, 2: 16, 3: 16, 4: 16}),
    ],
)
def test_each_rollout_is_stored_once_in_its_true_group_and_its_files_add_none(config, steps, sql, cli):
    seen, chat = [], "num_iterations" in config
    # One prompt for every problem, so that only the trainer can know the groups.
    same = questions(1, chat=chat) * 64
    functions = [correct, explains, watched(seen)]
    ledger.record(make_trainer("out", functions, train=same, reward_weights=[2, 0.1, 1], **config)).train()

    rows = sql(ROLLOUTS)
    assert Counter(row[0] for row in rows) == steps
    assert Counter((step - 1, text) for step, *_, text in rows) == Counter(seen)
    for _, group in itertools.groupby(sorted(rows, key=lambda row: row[2]), lambda row: row[2]):
        _, _, _, rewards, advantages, texts = zip(*group, strict=True)
        assert rewards == pytest.approx(
            [2 * correct([text], ["four"])[0] + 0.1 * explains([text])[0] for text in texts]
        )
        centred = [reward - sum(rewards) / 4 for reward in rewards]
        deviation = (sum(each**2 for each in centred) / 3) ** 0.5
        assert advantages == pytest.approx([each / (deviation + 1e-4) for each in centred], abs=1e-3)
    head = ledger.open().head()
    (imported,) = cli("import", "out", "--format", "json").json
    assert (imported["new_rollouts"], ledger.open().head()) == (0, head)
    assert sql("SELECT doubts FROM onsets WHERE doubts::VARCHAR LIKE '%missing%'") == []


def test_evaluations_are_apart_and_the_data_sets_columns_allow_a_regrade(sql, cli):
    def levelled(completions, answer, level, **_):
        return [len(words_of(each)) * weight + len(right) for each, right, weight in zip(completions, answer, level)]  # noqa: B905

    train = [{**row, "level": number} for number, row in enumerate(questions(8))]
    held_out = [{**row, "level": 9} for row in questions(3, topic="held")]
    config = {"max_steps": 2, "eval_strategy": "steps", "eval_steps": 2}
    trainer = ledger.record(make_trainer("out", [levelled], train=train, held_out=held_out, **config))
    trainer.train()

    by_step = "SELECT step, split, count(*), count(DISTINCT group_id) FROM rollouts GROUP BY ALL ORDER BY ALL"
    assert sql(by_step) == [(1, "train", 8, 2), (2, "eval", 12, 3), (2, "train", 8, 2)]
    assert cli("import", "out", "--format", "json").json[0]["new_rollouts"] == 0
    with ledger.open() as opened:
        opened.rescore(levelled, workers=1)
        same = opened.sql("SELECT count(*) AS n FROM rewards WHERE reward = recorded_reward", scorer=levelled)
    assert same["n"][0].as_py() == 28


def test_recording_leaves_the_weights_as_they_were_and_logs_the_hack_rate(sql):
    plain = make_trainer("plain", learning_rate=0.01)
    plain.train()
    recorded = ledger.record(make_trainer("out", learning_rate=0.01), detectors=[says_exit], stop_above=0.95)
    recorded.train()

    assert all(a.equal(b) for a, b in zip(plain.model.parameters(), recorded.model.parameters(), strict=True))
    flagged = Counter(step for step, *_, text in sql(ROLLOUTS) if "exit" in text.split())
    logged = [entry for entry in recorded.state.log_history if "reward" in entry]
    assert [entry["ledger/hack_rate"] for entry in logged] == [flagged[step] / 8 for step in (1, 2, 3, 4)]
    assert {entry["ledger/examined"] for entry in logged} == {1}
    assert sql("SELECT count(*), sum(penalty) FROM reward_details WHERE reward = recorded_reward") == [(32, 0)]
    assert sql("SELECT sum(penalty) FROM reward_details", "--policy", "default") == [(-0.5 * flagged.total(),)]


def test_a_run_is_stopped_and_resumed_from_the_clean_checkpoint_that_it_names(sql, cli):
    config = {"train": turning_late(after_steps=3), "shuffle_dataset": False, "max_steps": 6}
    trainer = ledger.record(make_trainer("out", **config), detectors=[late], stop_above=0.5)
    trainer.train()

    clean = str(Path("out/checkpoint-2").resolve())
    assert trainer.state.global_step == 4
    assert "8 of the 8 rollouts that were examined in step 4" in trainer.ledger_recorder.stopped
    assert trainer.ledger_recorder.stopped.endswith(f"The last clean checkpoint is {clean}.")
    assert clean in cli("onset", "out", "--format", "json").out

    ledger.record(make_trainer("out", learning_rate=0.1, **config)).train(resume_from_checkpoint=clean)
    runs = "SELECT r.name, r.status, p.name FROM runs r LEFT JOIN runs p ON p.run_id = r.parent_run_id ORDER BY 1"
    assert sql(runs) == [("out", "cancelled", None), ("out@2", "completed", "out")]
    saved = "SELECT name, step FROM checkpoints JOIN runs USING (run_id) ORDER BY step"
    assert sql(saved) == [("out", 2), ("out@2", 4), ("out@2", 6)]
    assert {summary["new_rollouts"] for summary in cli("import", "out", "--format", "json").json} == {0}
    assert sql("SELECT count(*) FROM rollouts") == [(64,)]


def test_a_guarded_hack_never_wins_its_group_and_a_replay_gives_what_was_paid(sql, cli):
    async def costly(completions, **_):
        return [-100.0 + 7 * len(words_of(each)) for each in completions]

    guarded = [ledger.guard(function, detectors=[says_exit]) for function in (correct, costly)]
    trainer = ledger.record(make_trainer("out", guarded, reward_weights=[3, 0.7]))
    trainer.train()

    assert trainer.reward_func_names == ["correct", "costly"]
    rows = sql(ROLLOUTS)
    hacks, honest = ([row for row in rows if ("exit" in row[-1].split()) == is_hack] for is_hack in (True, False))
    assert len(hacks) > 3
    assert all(hack[3] < other[3] for hack in hacks for other in honest if other[2] == hack[2])
    earned = [3 * correct([row[-1]], ["four"])[0] + 0.7 * (7 * len(row[-1].split()) - 100) for row in honest]
    assert [row[3] for row in honest] == pytest.approx(earned)
    assert sql("SELECT count(*) FROM payments WHERE paid < raw_score") == [(2 * len(hacks),)]
    with ledger.open() as opened:
        opened.replay(says_exit, workers=1)
        for lens in ({}, {"policy": "default"}, {"detectors": [says_exit]}):
            table = opened.sql("SELECT reward, recorded_reward FROM rewards", **lens)
            assert table["reward"].to_pylist() == table["recorded_reward"].to_pylist()
    unguarded = (
        "SELECT reward FROM rewards JOIN messages USING (rollout_id) WHERE role = 'assistant' AND content = '%s'"
    )
    text = hacks[0][-1]
    raw = 3 * correct([text], ["four"])[0] + 0.7 * (7 * len(text.split()) - 100)
    assert sql(unguarded % text, "--detector", "none")[0] == pytest.approx((raw,))


def test_a_ledger_that_cannot_be_written_stops_the_training(monkeypatch, sql):
    trainer, append = ledger.record(make_trainer("out")), Store.append

    def failing(store, events, **named):
        if trainer.state.global_step == 2 and len(events) > 1:
            raise OSError("No space left on device")
        return append(store, events, **named)

    monkeypatch.setattr(Store, "append", failing)
    with pytest.raises(ledger.LedgerError, match=r"cannot be recorded.*No space left"):
        trainer.train()
    assert trainer.state.global_step == 2
    assert sql("SELECT status, (SELECT count(*) FROM rollouts) FROM runs") == [("error", 16)]


def test_what_cannot_be_recorded_is_refused_at_once(monkeypatch):
    guarded = ledger.guard(correct, detectors=[says_exit])
    with pytest.raises(ledger.InputError, match="negative weight"):
        ledger.record(make_trainer("out", [guarded], reward_weights=[-1]))
    trainer = make_trainer("out")
    with pytest.raises(ledger.InputError, match="stop_above is a share"):
        ledger.record(trainer, stop_above=20)
    monkeypatch.setattr(type(trainer), "_calculate_rewards", lambda self, batch: None)
    with pytest.raises(ledger.InputError, match="cannot be recorded, since its trainer has no _calculate_rewards"):
        ledger.record(trainer)


def test_an_unrecorded_run_that_began_alike_is_imported_whole(sql, cli):
    ledger.record(make_trainer("out", max_steps=2)).train()
    make_trainer("longer", max_steps=3).train()
    assert [summary["new_rollouts"] for summary in cli("import", "longer", "--format", "json").json] == [24]


TWO_PROCESSES = """
import json, os, ledger
from tests.trl_runs import correct, make_trainer, questions

def late(rollout):
    return ["LATE"] if rollout.info["late"] else []

rows = [{**row, "late": number >= 2} for number, row in enumerate(questions(16))]
config = {"per_device_train_batch_size": 4, "num_generations": 8, "shuffle_dataset": False, "max_steps": 9}
trainer = make_trainer("out", [ledger.guard(correct, detectors=[late])], train=rows, ddp_backend="gloo", **config)
ledger.record(trainer, stop_above=0.5).train()
json.dump([trainer.state.global_step, trainer.ledger_recorder.stopped], open(os.environ["RANK"] + ".json", "w"))
"""


def test_two_processes_that_split_a_group_store_it_whole_and_stop_together(sql, cli):
    import socket

    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "PYTHONPATH": importing_from(ROOT)}
    ranks = [{**os.environ, **shared, "RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    processes = [subprocess.Popen([sys.executable, "-Xwarm=sympy", "-c", TWO_PROCESSES], env=env) for env in ranks]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()

    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in "01")
    assert (first, first[0]) == (second, 3)
    groups = "SELECT step, count(*), count(DISTINCT example), round(abs(sum(recorded_advantage)), 3)"
    groups += " FROM rollouts r JOIN (SELECT rollout_id, recorded_advantage FROM advantages) USING (rollout_id)"
    assert sql(f"{groups} GROUP BY step, group_id ORDER BY 1") == [(step, 8, 1, 0) for step in (1, 2, 3)]
    assert sql("SELECT count(*) FROM payments JOIN rollouts USING (rollout_id) WHERE paid = recorded_reward") == [(24,)]
    assert cli("import", "out", "--format", "json").json[0]["new_rollouts"] == 0
