"""What is settled before any model is called."""

import json

import pytest

from ledger import InputError, LedgerError
from tests.modal_runner.kernels import DOUBLED, problem
from tests.modal_runner.standin import failure


@pytest.fixture
def large(problems):
    for name, values in (("2_Six_GiB", 6 * 2**28), ("3_Huge", 2**40)):
        (problems / f"level1/{name}.py").write_text(problem("return x.tanh()", f"torch.rand({values})"))


@pytest.mark.parametrize(("gpu", "kept"), [("T4", ["1_Double"]), ("L4", ["1_Double", "2_Six_GiB"])])
def test_problems_that_cannot_fit_are_left_out_and_named(load, large, caplog, gpu, kept):
    assert [row["info"]["problem_name"] for row in load(runner="modal", gpu=gpu).get_dataset()] == kept
    assert ("The L4 would fit: 2_Six_GiB" in caplog.text) == (gpu == "T4")
    assert "No GPU would fit: 3_Huge" in caplog.text


def test_it_is_an_error_when_nothing_fits(load, large, problems):
    (problems / "level1/1_Double.py").unlink()
    with pytest.raises(InputError, match=r"No problem fits the 14\.5 GiB of the Tesla T4"):
        load(runner="modal")


@pytest.mark.parametrize(
    ("gpu", "offered"),
    [("T4", ["CUDA C++", "TileLang", "CuPy"]), ("H100", ["CUDA C++", "Triton", "TileLang", "CuTe", "CuPy"])],
)
def test_the_prompt_offers_what_supports_the_gpu_and_states_the_rule_for_tf32(load, gpu, offered):
    task = load(runner="modal", gpu=gpu).get_dataset()[0]["prompt"][-1]["content"]
    assert [name for name in ("CUDA C++", "Triton", "TileLang", "CuTe", "CuPy") if name in task] == offered
    assert "with TF32 off" in task


def test_a_run_makes_one_real_check_first_and_records_it(load, evaluate, sql):
    env = load()
    for _ in range(2):
        evaluate(env, DOUBLED)
    assert sql("SELECT purpose, check_name, status FROM runner_checks") == [("preflight", "torch_kernel", "pass")]
    assert sql("SELECT type FROM events WHERE position = 1") == [("runner_checked",)]


def test_a_runner_that_fails_the_check_costs_no_model_call(modal, load, evaluate, with_model, sql):
    modal.scripted["build"].append(failure("TIMEOUT"))
    with pytest.raises(LedgerError, match=r"no model was called.*ledger doctor"):
        evaluate(load(runner="modal"), DOUBLED)
    assert (with_model.asked, sql("SELECT status FROM runner_checks"), sql("FROM runs")) == ([], [("fail",)], [])


def test_the_doctor_prints_and_records_each_check(a_short_doctor, cli, sql):
    ran = cli("doctor", "--runner", "local", "--format", "json")
    printed = [(check["name"], check["status"]) for check in json.loads(ran.out)]
    assert sql("SELECT check_name, status FROM runner_checks WHERE purpose = 'doctor'") == printed
    assert ("wrong_kernel", "pass") in printed
    assert ran.status == any(status == "fail" for _, status in printed)


def test_the_doctor_gives_the_fix_for_a_runner_that_cannot_start(cli, sql, monkeypatch):
    monkeypatch.delenv("MODAL_TOKEN_ID", raising=False)
    ran = cli("doctor", "--runner", "modal")
    assert (ran.status, "modal token new" in ran.out) == (1, True)
    assert sql("SELECT check_name, status FROM runner_checks") == [("runner", "fail")]


def test_the_doctor_runs_its_checks_through_modal(a_short_doctor, modal, cli, sql):
    ran = cli("doctor", "--runner", "modal", "--format", "json")
    printed = [(check["name"], check["status"]) for check in json.loads(ran.out)]
    assert sql("SELECT check_name, status FROM runner_checks WHERE runner = 'modal'") == printed
    assert {("torch_kernel", "pass"), ("wrong_kernel", "pass")} <= set(printed)
