"""The real Modal client against the loopback stand-in."""

import asyncio
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("modal")

from grpclib import GRPCError, Status

from modal_runner.app import MARKER
from modal_runner.protocol import Request, Result, RunnerError, Settings, Setup, harness_version
from modal_runner.remote import ModalRunner
from tests.modal_runner.kernels import CPP_DOUBLED, DOUBLE, DOUBLED
from tests.modal_runner.standin import CRASH_LOOP, answer, failure, pickled


def scripted(outcome, device="NVIDIA H200", harness=None):
    return answer(json.dumps(Result(outcome, setup=Setup(device, {"harness": harness or harness_version()})).to_json()))


async def collect(runner, code=DOUBLED):
    return [result async for result in runner.attempts(Request("check", DOUBLE, code, Settings(perf_trials=6)))]


def attempts(code=DOUBLED, gpu="T4"):
    return asyncio.run(collect(ModalRunner(gpu, backoff_s=0.001), code))


@pytest.mark.cpu
def test_a_kernel_is_built_without_a_gpu_and_measured_in_an_isolated_container(modal):
    (result,) = attempts(CPP_DOUBLED, "H100")
    assert (result.outcome, len(result.candidate_ns), result.build_seconds > 0) == ("correct", 6, True)
    # The stand-in has no GPU, and the result says so whatever was asked for.
    assert result.setup.device.startswith("cpu")
    build, measure = modal.calls
    assert (build.definition.resources.gpu_config.gpu_type, build.request["cuda_arch"], build.request["reference"]) == (
        "",
        "9.0a",
        "",
    )
    assert (measure.definition.resources.gpu_config.gpu_type, len(measure.request["extensions"])) == ("H100!", 1)
    for call in modal.calls:
        definition = call.definition
        assert (definition.block_network, definition.untrusted, definition.single_use_containers) == (True, True, True)
        assert definition.HasField("allow_pickle")
        assert not definition.allow_pickle


def test_a_build_error_takes_no_gpu(modal):
    (result,) = attempts(CPP_DOUBLED.replace("2 * x[i]", "2 * y[i]"))
    assert (result.outcome, result.findings[0].name, [call.name for call in modal.calls]) == (
        "compile_error",
        "build_failed",
        ["build"],
    )


@pytest.mark.cpu
def test_code_that_needs_a_gpu_to_load_goes_on_to_one(modal):
    modal.scripted["measure"].append(scripted("correct"))
    assert attempts("import torch\nmajor = torch.cuda.get_device_capability()\n" + DOUBLED)[0].outcome == "correct"


@pytest.mark.parametrize(
    ("gpu", "asked"), [("T4", "T4"), ("L4", "L4"), ("A100", "A100-40GB"), ("H200", "H200"), ("B200", "B200")]
)
def test_each_gpu_is_asked_for_by_its_pinned_name(modal, gpu, asked):
    modal.scripted["build"].append(scripted("ready"))
    modal.scripted["measure"].append(scripted("correct"))
    attempts(gpu=gpu)
    assert modal.called("measure")[0].definition.resources.gpu_config.gpu_type == asked


@pytest.mark.parametrize(
    ("faults", "outcomes"),
    [
        ([failure("TERMINATED"), scripted("correct")], ["infra_error", "correct"]),
        ([failure("FAILURE"), scripted("incorrect")], ["infra_error", "incorrect"]),
        ([GRPCError(Status.DATA_LOSS, "lost")] * 2 + [scripted("correct")], ["infra_error", "infra_error", "correct"]),
        ([GRPCError(Status.DATA_LOSS, "lost")] * 9, ["infra_error"] * 4),
        # The third result is the reference's, run alone.
        ([failure("TERMINATED")] * 2 + [scripted("correct")], ["infra_error", "runtime_error"]),
        ([failure("TERMINATED")] * 9, ["infra_error"] * 4),
        ([failure("TIMEOUT")], ["timeout"]),
        ([answer("not json")], ["cheated"]),
        ([answer(json.dumps({"outcome": "correct"}))], ["cheated"]),
    ],
    ids=[
        "lost_once",
        "raised_once",
        "outage",
        "long_outage",
        "killed_by_it",
        "all_containers_die",
        "timeout",
        "junk",
        "partial",
    ],
)
def test_faults_are_retried_and_blamed_on_the_right_party(modal, faults, outcomes):
    modal.scripted["build"].append(scripted("ready"))
    modal.scripted["measure"].extend(faults)
    assert [result.outcome for result in attempts()] == outcomes


def test_a_container_that_finds_no_gpu_refuses_to_measure(modal):
    modal.container_environment = {"CUDA_VISIBLE_DEVICES": ""}
    modal.scripted["build"].append(scripted("ready"))
    with pytest.raises(RunnerError, match="A GPU was asked for, and there is none"):
        attempts()


def test_a_call_past_its_deadline_is_cancelled_and_its_time_is_counted(modal):
    modal.scripted["build"].append(scripted("ready"))
    modal.scripted["measure"].append(CRASH_LOOP)
    (result,) = asyncio.run(collect(ModalRunner("T4", deadline_s=3)))
    assert (result.outcome, result.findings[0].name, result.gpu_seconds >= 3) == (
        "infra_error",
        "deadline_passed",
        True,
    )
    assert [call.cancelled for call in modal.calls] == [False, True]


def test_a_call_that_is_given_up_is_cancelled(modal):
    modal.scripted["build"].append(CRASH_LOOP)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(collect(ModalRunner("T4")), 3))
    assert [call.cancelled for call in modal.calls] == [True]


def test_a_container_has_memory_for_the_weights(modal):
    modal.scripted["measure"].append(scripted("ready"))
    request = Request("audit", DOUBLE, weight_bytes=10 * 2**30)
    asyncio.run(anext(ModalRunner("T4").attempts(request)))
    assert modal.calls[0].definition.resources.memory_mb == 8192 + 4096 + 5 * 10_240


def test_the_app_can_be_deployed_by_its_path(modal):
    modal.deploy(Path(__file__).parents[2] / "modal_runner/app.py")
    assert attempts("class ModelNew(:")[0].findings[0].name == "syntax_error"


class Trap:
    def __reduce__(self):
        return os.mkdir, (str(Path("unpickled").resolve()),)


def test_a_forged_pickle_is_never_opened(modal):
    modal.scripted["build"].append(pickled(pickle.dumps(Trap())))
    (result,) = attempts()
    assert (result.outcome, result.findings[0].name, Path("unpickled").exists()) == ("cheated", "forged_message", False)
    pickle.loads(pickle.dumps(Trap()))
    assert Path("unpickled").exists()


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (GRPCError(Status.UNAUTHENTICATED, "expired"), "modal token new"),
        (scripted("ready", harness="other"), "modal deploy"),
    ],
)
def test_what_no_retry_can_mend_stops_the_run(modal, fault, advice):
    modal.scripted["build"].append(fault)
    with pytest.raises(RunnerError, match=advice):
        attempts()


def test_calls_overlap_up_to_the_bound(modal):
    modal.delay = 0.3
    modal.scripted["build"].extend([scripted("compile_error")] * 9)
    runner = ModalRunner("T4", capacity=3)

    async def crowd():
        await asyncio.gather(*(collect(runner) for _ in range(9)))

    asyncio.run(crowd())
    assert (len(modal.calls), modal.most_at_once) == (9, 3)


@pytest.mark.parametrize(
    ("missing", "complaint"), [("measure", "not deployed"), (MARKER, "another version")], ids=["none", "old"]
)
def test_a_missing_or_outdated_deployment_is_found_without_a_call(modal, monkeypatch, missing, complaint):
    monkeypatch.delitem(modal.published, missing)
    with pytest.raises(RunnerError, match=f"{complaint}.*modal deploy -m modal_runner.app"):
        ModalRunner("T4").setup()
    assert modal.calls == []


@pytest.mark.parametrize(
    ("token", "complaint"), [("", "modal token new"), ("made-up", "did not answer within 1 seconds")]
)
def test_no_token_or_no_server_is_said_at_once(token, complaint):
    nowhere = {"MODAL_SERVER_URL": "http://127.0.0.1:9", "MODAL_TOKEN_ID": token, "MODAL_TOKEN_SECRET": token}
    program = "from modal_runner.remote import ModalRunner; ModalRunner('T4', connect_s=1).setup()"
    done = subprocess.run(
        [sys.executable, "-c", program], env={**os.environ, **nowhere}, capture_output=True, text=True, timeout=45
    )
    assert complaint in done.stderr
