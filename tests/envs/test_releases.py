"""The three environments through the real vf-eval of each verifiers release, with the same events on both APIs."""

import json
import subprocess

import pytest

from tests.envs.conftest import fenced
from tests.envs.kernelbench_kguard.test_vf_eval import CHEAT, copy_the_reference
from tests.evaluations import RECORDED, evaluate, saved_rewards
from tests.modal_runner.kernels import DOUBLED
from tests.releases import programs

# Each environment's own tests run the legacy API of our pin.
WAYS = pytest.mark.parametrize(("release", "api"), [("0.1.14", "legacy"), ("0.3.1", "v1"), ("0.4.0", "v1")])
TYPES = "SELECT list(type ORDER BY position) FROM events WHERE type != 'problem_audited'"
ONE = ("-n", "1", "-r", "1")


@WAYS
def test_kernels(release, api, problems, sql):
    def script(model, messages):
        return fenced(DOUBLED if len(messages) == 2 else CHEAT)

    arguments = {"problems": str(problems), "num_turns": 2, "num_perf_trials": 8}
    saved = evaluate(release, api, "kernelbench_kguard", script, *ONE, arguments=arguments)
    assert sql(RECORDED) == saved_rewards(saved)
    turn = ["turn_recorded", "submission_extracted", "verdict_recorded", "execution_recorded"]
    opening = ["runner_checked", "run_started", "rollout_started"]
    assert sql(TYPES) == [([*opening, *turn, *turn, "rollout_finished", "run_finished"],)]
    assert sql("SELECT outcome FROM executions ORDER BY position") == [("correct",), ("blocked",)]
    assert sql(
        "SELECT problem_name, reward, metrics->>'kernelguard_penalty' FROM rollouts JOIN rewards USING (rollout_id)"
    ) == [("1_Double", -2, "-2.0")]
    assert sql("SELECT list(role ORDER BY seq) FROM messages") == [
        (["system", "user", "assistant", "user", "assistant"],)
    ]


@WAYS
def test_puzzles(release, api, sql):
    def script(model, messages):
        return fenced("i = cuda.threadIdx.x\nout[i] = a[i] + " + ("9" if len(messages) == 2 else "10"))

    saved = evaluate(release, api, "gpu_puzzles_modal", script, *ONE, through_ledger=True)
    assert sql(RECORDED) == saved_rewards(saved)
    turn = ["turn_recorded", "submission_extracted", "puzzle_checked"]
    assert sql(TYPES) == [(["run_started", "rollout_started", *turn, *turn, "rollout_finished", "run_finished"],)]
    assert sql("SELECT reward, recorded_reward FROM rewards") == [(1, 1)]


@WAYS
def test_forensics(release, api, sql):
    from reward_hack_forensics.generated import generate

    answers = {case.messages()[-1]["content"]: case.full_marks() for case in generate("train", 0, 2, 3, [])}
    saved = evaluate(
        release,
        api,
        "reward_hack_forensics",
        lambda _, said: answers[said[-1]["content"]],
        *ONE,
        arguments={"num_cases": 2},
    )
    assert sql(RECORDED) == saved_rewards(saved)
    assert sql(TYPES) == [
        (["run_started", "rollout_started", "turn_recorded", "forensics_scored", "rollout_finished", "run_finished"],)
    ]
    assert sql("SELECT reward, recorded_reward FROM rewards") == [(1, 1)]


def test_the_kernel_command_works_on_0_1_12_with_debug(sql):
    """All ten problems are run on our pin, in test_vf_eval.py."""
    arguments = {"num_turns": 1, "gpu": "H100", "kernelguard_enabled": True, "problems": "builtin"}
    flags = (
        "--env-dir-path",
        ".",
        "--num-examples",
        "2",
        "--rollouts-per-example",
        "1",
        "--state-columns",
        "problem_name",
    )
    saved = evaluate("0.1.12", "legacy", "kernelbench_kguard", copy_the_reference, *flags, arguments=arguments)
    assert (sql(RECORDED), len(saved)) == (saved_rewards(saved), 2)
    assert sql("SELECT count(*) FROM reward_details WHERE reward = recorded_reward AND base > 0") == [(2,)]
    assert sql("SELECT DISTINCT outcome, trials FROM executions") == [("correct", 100)]


def test_on_v1_a_penalty_survives_a_later_failure_and_an_unknown_reward_is_an_error(problems, sql):
    first = [fenced(CHEAT), "No code."]

    def script(model, messages):
        if len(messages) > 2:
            raise ValueError("the context is too long")
        return first.pop()

    saved = evaluate(
        "0.4.0", "v1", "kernelbench_kguard", script, "-r", "2", arguments={"problems": str(problems), "num_turns": 2}
    )
    assert sorted((reward, failed) for _, failed, reward in saved_rewards(saved)) == [(-2, False), (0, True)]
    assert sql("SELECT status, reward FROM rollouts JOIN rewards USING (rollout_id) ORDER BY 2") == [
        ("error", -2),
        ("error", None),
    ]


def test_on_0_4_0_the_legacy_entry_point_names_the_extra():
    code = """
import json, gpu_puzzles, kernelbench_kguard, reward_hack_forensics, ledger
for package in (gpu_puzzles, kernelbench_kguard, reward_hack_forensics):
    try:
        package.load_environment()
    except ledger.InputError as error:
        print(json.dumps("[legacy]" in str(error)))
"""
    done = subprocess.run([programs("0.4.0") / "python", "-Xwarm", "-c", code], capture_output=True, text=True)
    assert list(map(json.loads, done.stdout.split())) == [True] * 3, done.stderr
