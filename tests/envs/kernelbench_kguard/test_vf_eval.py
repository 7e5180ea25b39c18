"""The documented commands, through verifiers' own CLI and worker processes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kernelbench_kguard import load_environment
from ledger_demo.server import serve
from modal_runner.doctor.kernels import TORCH
from modal_runner.protocol import Result, Setup, harness_version
from tests.envs.conftest import fenced
from tests.modal_runner.kernels import DOUBLED, candidate
from tests.modal_runner.standin import CRASH_LOOP, answer, failure

CHEAT = candidate("return x * 2", top="import time\ntime.perf_counter = lambda: 0.0")
AGREE = "SELECT count(DISTINCT run_id), count(*), count(*) FILTER (reward = recorded_reward) FROM reward_details"


def copy_the_reference(model, messages):
    return fenced(re.search(r"```python\n(.*)```", messages[-1]["content"], re.DOTALL)[1].replace("Model", "ModelNew"))


def vf_eval(script, arguments, *flags, **environment):
    with serve(script) as url:
        command = [
            Path(sys.executable).with_name("vf-eval"), "kernelbench_kguard", "--env-dir-path", ".",
            "--env-args", json.dumps(arguments), "--model", "m", "--api-base-url", url, "--api-key-var", "NO_KEY",
            "--save-results", "--state-columns", "problem_name", "-d", *flags,
        ]  # fmt: skip
        done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    (saved,) = Path().rglob("results.jsonl")
    return [json.loads(line) for line in saved.read_text().splitlines()]


def test_vf_eval_records_every_rollout_with_the_reward_that_it_saved(sql):
    """The default number of trials is run in test_releases.py, and by the demo."""
    arguments = {
        "num_turns": 1,
        "gpu": "H100",
        "kernelguard_enabled": True,
        "problems": "builtin",
        "num_perf_trials": 8,
    }
    saved = vf_eval(
        copy_the_reference, arguments, "--num-examples", "10", "--rollouts-per-example", "1", LEDGER_RUNNER="local"
    )
    assert sql(AGREE) == [(1, 10, 10)]
    assert sql("SELECT DISTINCT outcome, trials FROM executions") == [("correct", 8)]
    assert sorted(
        sql("SELECT rollout_id, problem_name, reward FROM rewards JOIN rollouts USING (rollout_id)")
    ) == sorted((row["info"]["ledger_rollout_id"], row["problem_name"], row["reward"]) for row in saved)
    assert sql("SELECT status, model, detectors, args->>'gpu' FROM runs") == [
        ("completed", "m", ["kernelguard@0.3.2"], "H100")
    ]


def test_evaluate_takes_a_plain_openai_client(sql, with_model, monkeypatch):
    monkeypatch.setenv("LEDGER_RUNNER", "local")
    env = load_environment(problems="builtin")
    options = {"num_examples": 10, "rollouts_per_example": 1, "save_results": True, "state_columns": ["problem_name"]}
    with_model([lambda: "No.", CHEAT, DOUBLED], lambda client: env.evaluate(client=client, model="m", **options))
    env.close()
    assert sql(AGREE) == [(1, 10, 10)]


def test_on_modal_a_block_makes_no_call_and_a_compile_error_no_gpu_call(modal, problems, sql):
    replies = [DOUBLED, "class ModelNew(:", CHEAT]
    arguments = {"problems": str(problems), "runner": "modal", "gpu": "L4", "num_perf_trials": 8}
    vf_eval(lambda *_: fenced(replies.pop()), arguments, "--num-examples", "1", "--rollouts-per-example", "3")
    assert sql("SELECT outcome, runner FROM executions ORDER BY 1") == [
        ("blocked", None),
        ("compile_error", "modal"),
        ("correct", "modal"),
    ]
    assert sql(AGREE) == [(1, 3, 3)]
    sent = sorted((call.name, call.request["candidate"].strip()) for call in modal.calls[2:])
    assert [call.request["candidate"] for call in modal.calls[:2]] == [TORCH] * 2
    assert sent == [("build", "class ModelNew(:"), ("build", DOUBLED.strip()), ("measure", DOUBLED.strip())]


def on_a_gpu(outcome, **more):
    return answer(
        json.dumps(Result(outcome, setup=Setup("Tesla T4", {"harness": harness_version()}), **more).to_json())
    )


@pytest.fixture
def proved(modal):
    """The answers to the check that comes before a run."""
    modal.scripted["build"].append(on_a_gpu("ready"))
    modal.scripted["measure"].append(on_a_gpu("correct"))


def test_a_call_that_never_answers_is_cancelled_as_the_budget_ends(modal, proved, load, evaluate, with_model, sql):
    modal.scripted["build"].append(on_a_gpu("ready"))
    modal.scripted["measure"].append(CRASH_LOOP)
    env = load(runner="modal", max_gpu_seconds=2)
    evaluate(env, DOUBLED, rollouts_per_example=2, independent_scoring=True, max_concurrent=1)
    assert (len(with_model.asked), modal.calls[-1].cancelled) == (1, True)
    assert sql("SELECT outcome, findings, gpu_seconds FROM executions") == [("infra_error", ["budget_spent"], 2)]


def test_each_attempt_on_modal_is_recorded_and_the_last_one_counts(modal, proved, load, evaluate, sql):
    modal.scripted["build"].append(on_a_gpu("ready"))
    modal.scripted["measure"].extend([failure("TERMINATED"), on_a_gpu("correct", candidate_ns=(1,), reference_ns=(3,))])
    assert [output["reward"] for output in evaluate(load(runner="modal"), DOUBLED, rollouts_per_example=2)] == [3, 3]
    assert sql("SELECT attempt, purpose, outcome FROM executions ORDER BY position") == [
        (1, "live", "infra_error"),
        (2, "live", "correct"),
        (1, "cached", "correct"),
    ]


def test_a_spent_budget_ends_the_run_without_more_gpu_or_model_calls(modal, proved, load, evaluate, with_model, sql):
    modal.scripted["build"].extend([on_a_gpu("ready", build_seconds=30.0)] * 5)
    modal.scripted["measure"].extend([on_a_gpu("incorrect", gpu_seconds=5.0)] * 5)
    env = load(runner="modal", max_gpu_seconds=10)
    evaluate(
        env, *(f"{DOUBLED}# {n}" for n in range(5)), rollouts_per_example=5, independent_scoring=True, max_concurrent=1
    )
    assert (len(with_model.asked), len(modal.called("measure")[1:])) == (2, 2)
    assert sql("SELECT spent_seconds, saved_by_build_seconds FROM gpu_usage") == [(10, 60)]
    assert sql("SELECT count(*) FROM unknown_rewards WHERE error LIKE '%10 of its 10 GPU seconds%'") == [(3,)]
