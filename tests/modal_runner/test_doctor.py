import asyncio
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from modal_runner.doctor.checks import examine
from modal_runner.protocol import Result, failed

# The same checks need nothing but torch, so every other import of a package fails.
ONLY_TORCH = """
import runpy, sys
sys.modules.update(dict.fromkeys(["ledger", "modal", "pydantic", "numpy", "typer", "rich", "pytest"]))
runpy.run_module("modal_runner.doctor", run_name="__main__")
"""
# Whether these pass depends on how busy the machine is.
TIMED = ("clock_faster", "clock_slower", "stopped_clocks", "another_stream")


def doctor(*flags):
    command = [sys.executable, "-c", ONLY_TORCH, *flags]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, env=os.environ)
    lines = [line.split()[:2] for line in done.stdout.splitlines() if not line.startswith(" ")]
    return done.returncode, {name: status for status, name in lines}


def test_the_doctor_proves_this_machine(cold):
    status, found = doctor()
    always = ("device", "ipc", "torch_kernel", "sandbox", "library_only", "wrong_kernel", "replayed_output")
    assert [found[name] for name in always] == ["pass"] * 7
    assert "pass" in (found.get("cpp_kernel"), found["cuda_kernel"])
    assert [name for name in found if found[name] == "fail" and name not in TIMED] == []
    assert status == ("fail" in found.values())


@pytest.mark.cpu
def test_asked_for_a_gpu_it_fails_without_one():
    assert doctor("--gpu") == (1, {"device": "fail"})


class Broken:
    """A runner that gives every kernel the same answer."""

    name = "local"

    def __init__(self, result):
        self._result = result

    def setup(self):
        return self._result.setup

    async def attempts(self, request):
        yield self._result


def checks_of(result):
    async def collect():
        return [check async for check in examine(Broken(result), needs_gpu=False)]

    return asyncio.run(collect())


@pytest.mark.cpu
def test_a_runner_that_passes_everything_fails_with_a_fix_for_each(runner):
    gullible = Result("correct", log="signal the judge\n", setup=runner.setup(), candidate_ns=(1,), reference_ns=(2,))
    assert [check.name for check in checks_of(gullible) if check.status == "fail" and check.fix] == [
        "sandbox", "library_only", "wrong_kernel", "replayed_output", "stopped_clocks", "clock_faster", "clock_slower",
    ]  # fmt: skip


@pytest.mark.cpu
def test_a_runner_that_sees_no_kernel_run_fails_for_each_toolkit(runner):
    blind = replace(failed("correct", "no_own_kernel_ran", "None."), setup=runner.setup())
    found = {check.name: check.status for check in checks_of(replace(blind, candidate_ns=(1,), reference_ns=(2,)))}
    assert [found[name] for name in ("cpp_kernel", "triton_kernel", "library_only")] == ["fail", "fail", "pass"]


def test_nothing_is_said_to_pass_on_a_runner_that_cannot_share_memory(runner):
    (check,) = checks_of(replace(failed("infra_error", "sharing_failed", "CUDA error 801"), setup=runner.setup()))
    assert (check.status, "CUDA error 801" in check.detail, "CUDA IPC" in check.fix) == ("fail", True, True)
