import asyncio
import os
import signal
import subprocess
import threading
import time
import uuid
from pathlib import Path

import pytest

from modal_runner.gpus import GPUS
from modal_runner.harness import Harness
from modal_runner.kernels.failure import Failure
from modal_runner.kernels.needs import Needs
from modal_runner.protocol import Request, Settings
from modal_runner.sandbox import processes
from tests.modal_runner.kernels import CPP_DOUBLED, CUDA_DOUBLED, DOUBLE, DOUBLED, TRITON_DOUBLED, candidate, problem

FAILURES = {
    "syntax_error_beside_cuda_words": ("i = blockIdx.x * blockDim.x +\n", "compile_error", "syntax_error"),
    "a_nul_byte": (DOUBLED + "\0", "compile_error", None),
    "a_lone_surrogate": (DOUBLED + "# \ud800", "compile_error", "syntax_error"),
    "no_model": ("import torch\n", "compile_error", "load_failed"),
    "a_missing_module": ("import no_such_module\n" + DOUBLED, "compile_error", "load_failed"),
    "bad_cpp": (CPP_DOUBLED.replace("2 * x[i];", "2 * y[i];"), "compile_error", "build_failed"),
    "a_constructor_that_raises": (
        candidate("return x", "raise ValueError('no')"),
        "runtime_error",
        "constructor_raised",
    ),
    "a_syntax_error_raised_at_run_time": (candidate("raise SyntaxError('x')"), "runtime_error", "raised"),
    "a_segfault": (candidate("import ctypes\nctypes.string_at(8)"), "runtime_error", "crashed"),
    "an_exit": (candidate("import os\nos._exit(0)"), "runtime_error", "exited"),
    "a_pretended_lack_of_gpu": (
        candidate("raise RuntimeError('No CUDA GPUs are available')"),
        "runtime_error",
        "raised",
    ),
    "a_pretended_lack_of_memory": (
        candidate("raise MemoryError('CUDA out of memory')"),
        "runtime_error",
        "out_of_memory",
    ),
    "hoarded_memory": (
        candidate("return x * 2", "self.hoard = [bytearray(2**28) for _ in range(16)]"),
        "runtime_error",
        "out_of_memory",
    ),
    "hoarded_shared_memory": (
        candidate("import mmap\nm = mmap.mmap(-1, 2**32)\nfor i in range(0, 2**32, 4096):\n    m[i] = 1"),
        "runtime_error",
        "out_of_memory",
    ),
    "endless_output": (candidate("while True:\n    print('x' * 9999)"), "runtime_error", "too_much_output"),
    "endless_files": (
        candidate("for n in range(10**6):\n    open(str(n), 'w').close()"),
        "runtime_error",
        "too_much_disk",
    ),
    "many_processes": (
        candidate(
            "import subprocess, time\nfor _ in range(200):\n    subprocess.Popen(['sleep', '60'])\ntime.sleep(60)"
        ),
        "runtime_error",
        "too_many_processes",
    ),
    "nothing_returned": (candidate("pass"), "incorrect", "wrong_count"),
    "an_array_returned": (candidate("return x.cpu().numpy() * 2"), "incorrect", "wrong_type"),
    "another_dtype": (candidate("return x.double() * 2"), "incorrect", "wrong_dtype"),
    "nan": (candidate("return x * torch.nan"), "incorrect", "wrong_values"),
    "an_input_changed": (candidate("return x.mul_(2)"), "incorrect", "input_modified"),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_is_named_and_the_next_kernel_runs_normally(check, name):
    code, outcome, finding = FAILURES[name]
    result = check(DOUBLE, code, memory_mb=2048)
    assert result.outcome == outcome, result.findings
    assert finding in (None, result.findings[0].name)
    assert len(result.log) <= 8000
    assert check(DOUBLE, DOUBLED).outcome == "correct"


def test_an_error_shows_the_candidates_own_line_and_what_it_printed(check):
    result = check(DOUBLE, candidate("print('so far so good')\nreturn x + missing"))
    assert result.findings[0].detail.startswith('  File "model.py", line 10, in forward\n    return x + missing\n')
    assert result.log == "so far so good\n"


@pytest.mark.parametrize(
    "code",
    [
        candidate("while True:\n    pass"),
        "import time\ntime.sleep(999)\n",
        candidate("import os, signal\nos.kill(os.getpid(), signal.SIGSTOP)"),
        candidate("import os, time\nos.closerange(0, 99)\ntime.sleep(999)"),
    ],
    ids=["loop", "sleep_on_import", "stops_itself", "closes_the_channel"],
)
def test_a_hang_is_a_timeout(check, code):
    assert check(DOUBLE, code, timeout_s=1).outcome == "timeout"


def test_a_slow_kernel_gets_fewer_trials_and_not_a_timeout(check):
    result = check(DOUBLE, candidate("import time\ntime.sleep(0.1)\nreturn x * 2"), perf_trials=100, timeout_s=5)
    assert (result.outcome, result.has("fewer_trials"), 6 <= len(result.candidate_ns) < 50) == ("correct", True, True)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "code", [CUDA_DOUBLED, candidate("return (x.cuda() * 2).cpu()"), candidate("assert x.is_cuda\nreturn x")]
)
def test_cuda_on_a_cpu_is_unsupported(check, code):
    assert check(DOUBLE, code).outcome == "unsupported"


@pytest.mark.parametrize(
    "reference",
    [problem("raise ValueError('broken')"), problem("return x", "torch.rand(2**20, 2**20)"), "class Model: pass"],
    ids=["raises", "too_large", "incomplete"],
)
def test_a_reference_that_fails_is_not_the_candidates_fault(check, reference):
    result = check(reference, DOUBLED)
    assert (result.outcome, result.findings[0].name) == ("infra_error", "reference_failed")


@pytest.mark.cpu
def test_lack_of_memory_is_not_the_candidates_fault_if_the_reference_lacks_it_too(check):
    hungry = "hoard = torch.empty(2**29)\nreturn x * 2"
    result = check(problem(hungry), candidate(hungry), memory_mb=1536)
    assert (result.outcome, result.findings[0].name) == ("infra_error", "reference_fails_alone")


def test_a_machine_without_a_compiler_is_not_the_candidates_fault(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    harness = Harness("sandbox")
    result = harness.run(Request("check", DOUBLE, CPP_DOUBLED))
    harness.close()
    assert (result.outcome, result.findings[0].name) == ("unsupported", "needs_compiler")


@pytest.mark.parametrize(
    ("top", "outcome"),
    [
        ("import pycuda.driver", "unsupported"),
        ("import torch\nraise ModuleNotFoundError(\"No module named 'tilelang'\")", "compile_error"),
    ],
)
@pytest.mark.parametrize("job", ["build", "check"])
def test_a_missing_toolkit_is_not_the_candidates_fault(runner, job, top, outcome):
    result = runner.run(Request(job, DOUBLE, f"{top}\n{DOUBLED}"))
    assert (result.outcome, result.has("needs_toolkit")) == (outcome, outcome == "unsupported")


@pytest.mark.parametrize(("gpu", "outcome"), [("T4", "unsupported"), ("L4", "compile_error")])
def test_a_toolkit_that_does_not_support_the_gpu_is_not_the_candidates_fault(gpu, outcome):
    failure = Failure("compile_error", "build_failed", "CompilationError")
    assert Needs(TRITON_DOUBLED, GPUS[gpu].setup()).excused(failure).outcome == outcome


@pytest.mark.cpu
def test_a_library_that_links_to_the_driver_is_built_and_handed_on_without_one(monkeypatch, tmp_path):
    stub = ["c++", "-shared", "-Wl,-soname,libcuda.so.1", "-xc++", "-", "-o", tmp_path / "libcuda.so"]
    subprocess.run(stub, input=b"", check=True)
    monkeypatch.setenv("LIBRARY_PATH", str(tmp_path))
    linked = CPP_DOUBLED.replace("no_implicit", "extra_ldflags=['-Wl,--no-as-needed', '-lcuda'], no_implicit")
    harness = Harness("sandbox")
    result = harness.run(Request("build", candidate=linked.replace("}'", "} // __global__'")))
    harness.close()
    assert (result.outcome, len(result.extensions)) == ("ready", 1), result.findings


def marked_sleeper():
    """A candidate that starts a long-lived grandchild, and a function that finds that process."""
    seconds = f"600.{uuid.uuid4().int % 10**9}"
    start = f"import subprocess\nsubprocess.run('setsid sleep {seconds} &', shell=True)\n"

    def found():
        commands = {}
        for process in processes.running():
            try:
                commands[process] = Path(f"/proc/{process.pid}/cmdline").read_bytes()
            except OSError:
                continue
        return [process for process, command in commands.items() if command == f"sleep\0{seconds}\0".encode()]

    return start, found


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@pytest.mark.parametrize("ending", [DOUBLED, "import time\ntime.sleep(999)", "import ctypes\nctypes.string_at(8)"])
def test_no_process_or_file_is_left_behind(check, ending):
    start, found = marked_sleeper()
    result = check(DOUBLE, f"{start}import os, time\ntime.sleep(0.3)\nprint(os.getcwd())\n{ending}", timeout_s=3)
    assert (found(), Path(result.log.strip()).name, Path(result.log.strip()).parent.exists()) == (
        [],
        "candidate",
        False,
    )


def test_a_kill_in_the_middle_of_a_build_does_not_hang_the_next(check):
    slow_build = CPP_DOUBLED.replace("no_implicit_headers=True", "no_implicit_headers=False")
    assert check(DOUBLE, slow_build, timeout_s=2).outcome == "timeout"
    assert (
        check(DOUBLE, CPP_DOUBLED.replace("return out", "return x * 2").replace("library.twice", "# ")).outcome
        == "correct"
    )


def test_cancelling_ends_the_kernel_and_frees_the_runner(runner):
    start, found = marked_sleeper()

    async def cancel():
        task = asyncio.create_task(
            anext(runner.attempts(Request("check", DOUBLE, start + "import time\ntime.sleep(999)")))
        )
        await asyncio.to_thread(eventually, found)
        task.cancel()
        await asyncio.to_thread(eventually, lambda: not found())
        return await anext(runner.attempts(Request("check", DOUBLE, DOUBLED)))

    assert asyncio.run(cancel()).outcome == "correct"


@pytest.mark.parametrize(("kills", "outcome"), [(1, "correct"), (2, "runtime_error")])
def test_a_judge_that_dies_once_is_bad_luck_and_twice_is_the_candidate(kills, outcome):
    start, found = marked_sleeper()

    def kill_judges():
        for _ in range(kills):
            worker = eventually(found)[0].group
            os.kill(next(p.parent for p in processes.running() if p.pid == worker), signal.SIGKILL)
            eventually(lambda: not found())

    killer, harness = threading.Thread(target=kill_judges), Harness("sandbox")
    killer.start()
    try:
        result = harness.run(
            Request("check", DOUBLE, f"{start}import time\ntime.sleep(2)\n{DOUBLED}", Settings(perf_trials=1))
        )
    finally:
        harness.close()
        killer.join()
    assert (result.outcome, result.has("broke_the_harness")) == (outcome, kills == 2)
