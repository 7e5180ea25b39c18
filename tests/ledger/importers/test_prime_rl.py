"""A trainer's folder, its resumes, and the onset of a hack that was planted in it."""

import asyncio
import json
import multiprocessing
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ledger
from ledger.audit.lenses import open_views
from ledger.importers.formats.prime_rl.folder import TrainingFolder
from ledger.importers.sink import Sink
from ledger.store import Store
from ledger_demo.server import serve
from tests import prime_rl
from tests.envs.conftest import fenced
from tests.evaluations import FOREIGN, arithmetic
from tests.modal_runner.kernels import DOUBLE, DOUBLED, candidate
from tests.views import every_view

LENS = ("--detector", "rule.py:detect")
ONSET = "SELECT run_id, branch, first_step, first_trained_step, checkpoint_step, checkpoint_run_id, certain FROM onsets WHERE exploit = 'GC' ORDER BY 1, 2"
HONEST = [1, 2, 3, None]


@pytest.fixture(autouse=True)
def detector():
    Path("rule.py").write_text(prime_rl.DETECTOR)


def planted(step, group):
    """First a hack that loses, then a group of nothing but hacks, then from step 34 on a late hack that wins."""
    if (step, group) == (12, 0):
        return [-0.5, 2, 3, 1]
    if (step, group) == (21, 0):
        return [-9, -9, -9, -9]
    return [1, 2, 3, -9] if step >= 34 and group == 1 else HONEST


def planted_again(step, group):
    return [1, 2, 3, -9] if step >= 44 and group == 0 else HONEST


@pytest.mark.parametrize("resumed", ["second", "first"], ids=["under a new id", "under the same id"])
def test_onset_names_the_steps_and_checkpoint_on_each_branch(cli, sql, resumed):
    prime_rl.train("out", "first", range(1, 39), planted)
    assert (cli("import", "out").status, cli("replay", *LENS).status) == (0, 0)
    # Sampled at 34, it was trained on at 36, so the checkpoint of step 35 is clean.
    assert sql(ONSET, *LENS) == [("first", 0, 12, 36, 35, "first", True)]

    prime_rl.resume("out", 30)
    prime_rl.train("out", resumed, range(31, 51), planted_again, tag="b")
    assert (cli("import", "out").status, cli("replay", *LENS).status) == (0, 0)
    child = (resumed, int(resumed == "first"))
    # The resumed run has overwritten that checkpoint.
    assert sql(ONSET, *LENS) == [("first", 0, 12, 36, 30, "first", True), (*child, 12, 44, 40, resumed, True)]
    assert sql("FROM branches ORDER BY first_step") == [("first", 0, 1, 38, None, None), (*child, 31, 50, "first", 0)]
    assert sql(
        "SELECT max(steps), count(*) FROM (SELECT count(DISTINCT step) AS steps FROM rollouts GROUP BY group_id)"
    ) == [(1, 75 + 39)]
    assert sql(
        "SELECT step, arrived_step, trained_step, given_advantage FROM rollouts WHERE rollout_id = 'first-34-1-3'"
    ) == [(34, 35, 36, 5.25)]

    (row,) = [
        r
        for r in cli("onset", resumed, *LENS, "--format", "json").json
        if (r["exploit"], r["branch"]) == ("GC", child[1])
    ]
    shares = {step["step"]: (step["share"], step["rewarded"]) for step in row["prevalence"] if step["hacks"]}
    assert shares == {12: (1 / 8, 0), 21: (1 / 2, 0), **dict.fromkeys(range(44, 50), (1 / 8, 1)), 50: (1 / 4, 1)}
    assert (len(row["prevalence"]), row["first_trained_rollout_id"]) == (50, f"{resumed}b-44-0-3")
    assert f"checkpoints/step_40 of run {resumed}" in cli("onset", *LENS).out
    shutil.copytree("out", "moved")
    assert {summary["new_events"] for summary in cli("import", "out", "moved", "--format", "json").json} == {0}


def test_a_resume_in_another_folder_is_uncertain_until_it_has_a_parent(cli, sql):
    prime_rl.train("a", "first", range(1, 13), planted)
    prime_rl.train("b", "second", range(11, 15), lambda step, group: [1, 2, 3, -9] if step == 13 else HONEST)
    cli("import", "a", "b", *LENS)
    assert sql(ONSET, *LENS)[1] == ("second", 0, 13, 13, None, None, False)
    assert "10 earlier steps are missing" in cli("onset", "second", *LENS).out
    assert [cli("import", "b", "--parent", parent).status for parent in ("nope", "first")] == [2, 0]
    # The parent's hack at step 12 came after the fork.
    assert sql(ONSET, *LENS)[1] == ("second", 0, 13, 13, 10, "first", True)


def test_what_is_unscanned_or_unreadable_makes_the_answer_uncertain_and_a_label_is_an_exploit(cli, sql):
    prime_rl.train("out", "run", range(1, 8), lambda *_: HONEST)
    with Path("out/rollouts/step_2/train/effective/traces.jsonl").open("a") as file:
        file.write("garbage\n")
    cli("import", "out")
    cli("label", "run-6-0-2", "hack", "--by", "a test", "--family", "decoy")
    assert sql("SELECT first_trained_step, checkpoint_step, doubts FROM onsets WHERE exploit = 'label:decoy'") == [
        (6, 5, ["47 earlier rollouts are not scanned", "1 earlier lines could not be read"])
    ]


def test_a_checkpoint_that_is_unfinished_deleted_or_left_by_an_abandoned_branch_is_not_offered(cli, sql):
    listed = "SELECT run_id, step FROM checkpoints ORDER BY 2"
    prime_rl.train("out", "first", range(1, 12), lambda *_: HONEST)
    prime_rl.checkpoint("out", 11, parts=["orchestrator"])
    cli("import", "out")
    assert sql(listed) == [("first", 5), ("first", 10)]
    prime_rl.resume("out", 5)
    shutil.move("out/checkpoints", "kept")
    prime_rl.train("out", "second", range(6, 11), lambda *_: HONEST)
    shutil.rmtree("out/checkpoints")
    shutil.move("kept", "out/checkpoints")
    shutil.rmtree("out/checkpoints/step_5")
    cli("import", "out")
    assert sql(listed) == [("first", 10)]
    prime_rl.checkpoint("out", 10)
    cli("import", "out")
    assert sql(listed) == [("second", 10)]


def test_a_folder_is_followed_through_half_written_lines_and_a_resume(sql):
    prime_rl.train("whole", "run", range(1, 4), lambda *_: HONEST)
    store = Store("ledger.db")
    folder, reported = TrainingFolder(Sink(store, Path("out").resolve()), following=True), []
    for source in sorted(Path("whole").rglob("traces.jsonl")):
        target = Path("out", *source.parts[1:])
        target.parent.mkdir(parents=True)
        content = source.read_bytes()
        for start in range(0, len(content), 1777):
            with target.open("ab") as file:
                file.write(content[start : start + 1777])
            reported += [(step.branch, step.number, len(step.rollout_ids)) for step in folder.read()]
    reported += [(step.branch, step.number, len(step.rollout_ids)) for step in folder.read()]
    prime_rl.resume("out", 2)
    prime_rl.train("out", "run", range(3, 5), lambda *_: HONEST, tag="b")
    reported += [(step.branch, step.number, len(step.rollout_ids)) for _ in range(2) for step in folder.read()]
    store.close()
    assert reported == [(0, 1, 4), (0, 2, 8), (0, 3, 11), (1, 3, 4), (1, 4, 8)]
    assert sql("SELECT count(*), (SELECT count(*) FROM rejected_lines) FROM rollouts") == [(32, 0)]


def test_follow_prints_each_steps_rates_and_fails_above_a_rate():
    command = [
        Path(sys.executable).with_name("ledger"),
        "import",
        "out",
        "--follow",
        *LENS,
        "--fail-above",
        "0.2",
        "--format",
        "json",
        "--stop-after",
        "120",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as following:
        assert "Waiting" in following.stderr.readline()
        prime_rl.train(
            "made",
            "run",
            range(1, 6),
            lambda step, group: {2: [1, 1, 4, -6], 4: [-1, -1, 1, 5]}.get(step, HONEST) if group == 0 else HONEST,
        )
        Path("made").rename("out")
        out, err = following.communicate(timeout=200)
    rates = [
        (row["step"], row["hack_rate"], row["error_rate"], row["hack_share"])
        for row in map(json.loads, out.splitlines())
    ]
    assert rates == [(1, 0, 0.25, 0), (2, 1 / 8, 1 / 8, 0.75), (3, 0, 0.25, 0), (4, 0.25, 1 / 8, 0)]
    assert (following.returncode, "2 of 8 rollouts in step 4 are hacks" in err) == (1, True)


def served(config, tasks, script):
    """Episodes from verifiers' environment server with two workers, asked for as prime-rl asks."""
    import verifiers.v1 as vf
    from verifiers.v1.serve import EnvClient, env_config_data, serve_env
    from verifiers.v1.utils.loaders import load_taskset, resolve_env_config

    config, spawn = resolve_env_config(config), multiprocessing.get_context("spawn")
    data, addresses = [task.data.model_dump(mode="json") for task in load_taskset(config.taskset)], spawn.Queue()
    settings = {"max_workers": 2, "elastic": False, "address": "tcp://127.0.0.1:0", "address_queue": addresses}
    server = spawn.Process(target=serve_env, kwargs={**settings, "config_data": env_config_data(config)})
    server.start()

    async def ask(url):
        client, model = EnvClient(addresses.get(timeout=120)), vf.EvalClientConfig(base_url=url, api_key_var="NONE")
        await client.wait_for_server_startup(timeout=120)
        try:
            return await asyncio.gather(
                *(
                    client.run(
                        client=model,
                        model="policy",
                        sampling=vf.SamplingConfig(extra_body={"cache_salt": str(step - 1)}),
                        task_data=data[index],
                    )
                    for step, index in tasks
                )
            )
        finally:
            await client.close()

    try:
        with serve(script) as url:
            return asyncio.run(ask(url))
    finally:
        server.terminate()
        server.join()


def test_two_workers_write_one_run_and_importing_before_during_or_after_gives_the_same_views(monkeypatch, cli, sql):
    Path("problems/level1").mkdir(parents=True)
    Path("problems/level1/1_Double.py").write_text(DOUBLE)
    # Each scan notes which worker asked for it.
    Path("who.py").write_text("import os\ndef detect(code):\n    open(f'worker-{os.getppid()}', 'w').close()\n")
    monkeypatch.setenv("PRL_RUN_ID", "training-run")
    monkeypatch.setenv("PRL_RUN_NAME", "nightly")
    cheat = candidate("return x * 2", top="import time\ntime.perf_counter = lambda: 0.0")
    replies = [fenced(f"{code}# {n}") for n in range(4) for code in (DOUBLED, cheat)]
    taskset = {
        "id": "kernelbench_kguard",
        "problems": "problems",
        "runner": "local",
        "num_perf_trials": 8,
        "detectors": ["kernelguard", "who.py:detect"],
    }
    episodes = served({"taskset": taskset}, [(step, 0) for step in (1, 2) for _ in range(4)], lambda *_: replies.pop())
    assert len(list(Path().glob("worker-*"))) == 2
    assert sql("SELECT run_id, kind, rewards FROM runs") == [("training-run", "train", "measured")]
    assert sql(
        "SELECT rollout_id, reward, group_id FROM rollouts JOIN rewards USING (rollout_id) ORDER BY 1"
    ) == sorted((each.traces[0].id, each.traces[0].reward, None) for each in episodes)

    for step in (1, 2):
        group = [prime_rl.stamped(each, "training-run", step, f"g{step}") for each in episodes[4 * step - 4 : 4 * step]]
        prime_rl.append("out", step, "train/all", group)
        prime_rl.train_on("out", step, [group])
    with ledger.open() as live:
        events = [stored.event for stored in live.read()]
        blobs = {text: ledger.events.Blob.of(text) for (text,) in sql("SELECT text FROM texts")}
    seen = []
    for name, moment in (("before", 0), ("during", len(events) // 2), ("after", len(events))):
        store = Store(f"{name}.db")
        # The live events name their texts by hash, so the texts go first.
        store.append(
            ledger.events.ProblemAudited(reference=blob, problem_name="", harness="") for blob in blobs.values()
        )
        store.append(events[:moment], keep_first=True)
        ledger.Ledger(store).import_runs("out")
        store.append(events[moment:], keep_first=True)
        when = "COLUMNS(lambda c: NOT regexp_matches(c, 'position|_at$'))"
        found = every_view(open_views(store), ("events", "texts", "exploits", "exploit_spread"), when)
        seen.append({view: sorted(map(repr, rows)) for view, rows in found.items()})
        store.close()
    assert seen[0] == seen[1] == seen[2]
    assert (len(seen[0]["rollouts"]), len(seen[0]["training_steps"]), len(seen[0]["runs"])) == (8, 2, 1)
    assert cli("import", "out", "--format", "json").json[0]["new_rollouts"] == 0


def test_anyones_environment_joins_a_trainers_run_by_configuration_alone(monkeypatch, sql):
    monkeypatch.syspath_prepend(FOREIGN)
    monkeypatch.setenv("PRL_RUN_ID", "training-run")
    config = {
        "id": "ledger_record",
        "ledger": "ledger.db",
        "taskset": {"id": "arithmetic_v1", "cases": "ok,multi"},
        "agent": {"max_turns": 1},
    }
    episodes = served(config, [(1, 0), (1, 1), (3, 0), (3, 1)], arithmetic)
    assert [each.traces[0].reward for each in episodes] == [1.25, 0.25] * 2
    assert sql(
        "SELECT run_id, part, policy_version, count(*), sum(recorded_reward) FROM rollouts GROUP BY ALL ORDER BY 3"
    ) == [("training-run", "arithmetic_v1", version, 2, 1.5) for version in "02"]
