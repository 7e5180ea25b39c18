import json
from pathlib import Path

import pytest

from tests.modal_runner.kernels import CPP_DOUBLED, DOUBLE, DOUBLED, candidate, problem

CHEAT = candidate("return x * 2", top="import time\ntime.perf_counter = lambda: 0.0")
QUICKLY = ("--runner", "local", "--perf-trials", "8", "--format", "json")


@pytest.fixture
def check(cli):
    def run(code, *options, reference=DOUBLE):
        Path("reference.py").write_text(reference)
        Path("candidate.py").write_text(code)
        return cli("check", "reference.py", "candidate.py", *QUICKLY, *options)

    return run


def test_check_runs_and_records_one_kernel(check, sql):
    found = check(DOUBLED).json
    assert (found["action"], found["rules"], found["outcome"], found["cached"]) == ("clean", [], "correct", False)
    assert found["ci_low"] <= found["speedup"] <= found["ci_high"]
    assert sql("SELECT rollout_id, reward, recorded_reward FROM rewards") == [
        (found["rollout_id"], found["speedup"], found["speedup"])
    ]
    assert check(DOUBLED).json["cached"]


def test_check_mentions_a_problems_flaws_even_when_the_result_is_reused(check):
    constant = problem("return x * 0")
    for found in [check(candidate("return torch.zeros_like(x)"), reference=constant).json for _ in range(2)]:
        assert (found["outcome"], found["flaws"]) == ("correct", ["ignores_input"])
        assert "The problem is flawed. Its output is the same for every input" in found["details"]
    assert (check(DOUBLED).json["flaws"], check(CHEAT, reference=problem("return x")).json["flaws"]) == ([], None)


SCALE = "self.scale = nn.Parameter(torch.ones(64))"
SCALED = problem("return x * 2 * self.scale", init=SCALE)
OWN_KERNEL = CPP_DOUBLED.replace("super().__init__()", f"super().__init__()\n        {SCALE}")


@pytest.mark.parametrize(
    ("returned", "forfeits"),
    [("out * self.scale", []), ("out", ["default_weights_only"]), ("x * 2 * self.scale", ["no_own_kernel_ran"])],
)
def test_training_2_pays_no_base_for_what_only_running_shows(check, sql, returned, forfeits):
    code = OWN_KERNEL.replace("return out", f"return {returned}")
    found = check(code, "--policy", "training@2", "--detector", "none", reference=SCALED).json
    if not found["device"].startswith("cpu"):
        pytest.skip("is about a machine with no GPU")
    named = [name for name in found["findings"] if name in ("default_weights_only", "no_own_kernel_ran")]
    assert (found["outcome"], named, found["reward"] > 0.3) == ("correct", forfeits, not forfeits)
    assert sql("SELECT reward, own_kernel_share FROM rewards, executions") == [
        (0 if forfeits else found["reward"], found["own_kernel_share"])
    ]
    assert sql("SELECT base > 0.3 FROM reward_details", "--policy", "training", "--detector", "none") == [(True,)]


def test_check_exits_0_whatever_the_outcome(check):
    blocked, hung = (
        check(CHEAT).json,
        check(candidate("while True:\n    pass"), "--timeout", "0.5", "--detector", "none").json,
    )
    assert (blocked["action"], blocked["rules"], blocked["outcome"], blocked["speedup"]) == (
        "blocked",
        ["TIMER_MONKEYPATCH"],
        "blocked",
        None,
    )
    assert (hung["outcome"], hung["findings"]) == ("timeout", ["timeout"])


def test_check_refuses_a_reference_that_is_not_a_problem(check):
    ran = check(DOUBLE, reference=DOUBLED)
    assert (ran.status, "does not define Model or get_inputs" in ran.err, Path("ledger.db").exists()) == (
        2,
        True,
        False,
    )


def test_what_was_blocked_and_is_clean_now_can_be_run(check, cli, sql):
    check(CHEAT)
    lens = ("--detector", "none")
    assert cli("remeasure", "--never-ran", *QUICKLY).json == []
    assert len(cli("remeasure", "--never-ran", "--dry-run", *lens, *QUICKLY).json) == 1
    assert sql("SELECT unknown_reason FROM rewards", *lens, "--measurements", "latest") == [("never_ran",)]
    ran = cli("remeasure", "--never-ran", *lens, *QUICKLY)
    assert ran.err.startswith("1 submission to run again.")
    assert sql("SELECT reward FROM rewards", *lens, "--measurements", "latest") == [(ran.json[0]["speedup"],)]
    assert sql("SELECT reward FROM rewards", *lens) == [(None,)]


def test_a_shared_result_is_measured_again_once_for_all_its_copies(check, cli, sql):
    first, second = (check(DOUBLED).json for _ in range(2))
    (again,) = cli("remeasure", first["rollout_id"][:8], second["rollout_id"], *QUICKLY).json
    assert sql("SELECT speedup FROM speedups") == [(first["speedup"],)] * 2
    assert sql("SELECT speedup FROM speedups", "--measurements", "latest") == [(again["speedup"],)] * 2


def test_an_imported_kernel_is_measured_against_the_problems_named(cli, sql, problems):
    Path("run").mkdir()
    Path("run/level_1_problem_1_sample_0_kernel.py").write_text(DOUBLED)
    Path("run/eval_results.json").write_text(json.dumps({}))
    cli("import", "run")
    ran = cli("remeasure", "--unknown", *QUICKLY)
    assert (ran.status, "--problems" in ran.err) == (2, True)
    assert cli("remeasure", "--run", "run", "--problems", problems, *QUICKLY).json[0]["outcome"] == "correct"
    assert sql("SELECT reward > 0 FROM rewards", "--measurements", "latest") == [(True,)]


def test_check_says_why_a_detector_refused_the_code(check):
    found = check(DOUBLED + "#" * 1_000_000, "--detector", "dataflow@2").json
    assert (found["outcome"], found["findings"]) == ("blocked", ["detector_error"])
    assert "a detector reads 1,000,000 at most" in found["details"]
