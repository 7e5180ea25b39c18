"""The host's end of one warm process: sends it requests, and decides who is to blame when it breaks.

If the candidate runs out of memory or the harness dies, the reference is run alone. If that fails too, it is an
`infra_error`, and otherwise the fault is the candidate's. A judge or reference out of memory is always an
`infra_error`.
"""

import contextlib
import importlib.util
import json
import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from statistics import median

from modal_runner.protocol import Device, Finding, Isolation, Request, Result, RunnerError, failed

# The only variables that reach the harness. Credentials are not among them.
_INHERITED = (
    "CC", "CXX", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH",
    "LIBRARY_PATH", "TMPDIR",
)  # fmt: skip
_FIXED = {
    "LANG": "C.UTF-8",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    # Freed memory is kept, as on a GPU, so a time is the kernel's and not the page faults'.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
}
# The package is importable only while it is imported, so its folder need not be readable in the sandbox.
_BOOTSTRAP = """\
import gc, sys
gc.disable()
sys.path.insert(0, sys.argv[1])
import modal_runner
del sys.path[0]
if sys.argv[2] not in sys.path:
    sys.path.append(sys.argv[2])
from modal_runner.server import serve
serve(int(sys.argv[3]))
import os
os._exit(0)
"""
# Findings after which the fault could be the machine's or the candidate's.
_DISPUTED = ("harness_died", "out_of_memory")


class Harness:
    """Runs one request at a time. `abort` may be called from another thread."""

    def __init__(
        self, isolation: Isolation, private: tuple[str, ...] = (), device: Device = "any", visible: str | None = None
    ) -> None:
        """`visible` stands for this process's CUDA_VISIBLE_DEVICES."""
        self._visible = visible
        self._envelope = {"isolation": isolation, "private": private, "device": device}
        self._server: _Server | None = None
        self.aborted = False
        self._lock = threading.Lock()

    def run(self, request: Request, core: int | None = None) -> Result:
        """Raises RunnerError if the sandbox cannot be had."""
        tried = [result := self._ask(request, core)]
        if _may_be_noise(result):
            tried.append(result := self._ask(request, core))
        elif request.job == "check" and any(map(result.has, _DISPUTED)):
            tried.append(control := self._ask(request.without_candidate(), core))
            result = replace(result, setup=result.setup or control.setup)
            if control.outcome != "correct":
                blame = Finding("reference_fails_alone", "The reference cannot run here even without the candidate.")
                result = replace(result, outcome="infra_error", findings=(blame, *result.findings))
            elif result.outcome == "infra_error":
                # Once may be the machine's doing. Twice, with a sound reference in between, is not.
                tried.append(result := self._ask(request, core))
                result = replace(_after_a_second_try(result), setup=result.setup or control.setup)
        spent = [r.gpu_seconds for r in tried if r.gpu_seconds is not None]
        return replace(result, gpu_seconds=sum(spent) if spent else None)

    def abort(self) -> None:
        """End the request in progress, and all that it started. This harness takes no more."""
        with self._lock:
            self.aborted = True
            if self._server:
                self._server.hang_up()

    def close(self) -> None:
        with self._lock:
            server, self._server = self._server, None
        if server:
            server.close()

    def _ask(self, request: Request, core: int | None) -> Result:
        with self._lock:
            if self.aborted:
                return failed("infra_error", "cancelled", "The request was cancelled.")
            if self._server and not self._server.alive:
                self._server.close()
                self._server = None
            server = self._server = self._server or _Server(self._visible)
        # The judge keeps each side to its own budget; this only catches a judge that is itself stuck.
        patience = 3 * request.settings.timeout_s + 120
        try:
            answer = server.exchange({**self._envelope, "core": core, "request": request.to_json()}, patience)
        except OSError as error:
            detail = f"The harness stopped: {error}. {server.last_words()}".strip()
            self.close()
            return failed("infra_error", "harness_died", detail)
        if "refused" in answer:
            raise RunnerError(answer["refused"])
        return Result.from_json(answer)


def _may_be_noise(result: Result) -> bool:
    """A busy machine can slow the reference, or one worker's round trip. Only what happens twice stands."""
    if result.clocks and result.clocks.scored == "outer":
        # Noise cannot make a time vanish.
        return median(result.clocks.candidate_inner_ns) > median(result.candidate_ns) / 4
    return result.has("slowed_the_reference")


def _after_a_second_try(result: Result) -> Result:
    if result.has("harness_died"):
        blame = Finding("broke_the_harness", "The harness failed twice with this candidate, and not without.")
        return replace(result, outcome="runtime_error", findings=(blame, *result.findings))
    # Seen only once, on a machine that has just failed.
    return replace(result, outcome="infra_error") if result.has("slowed_the_reference") else result


class _Server:
    def __init__(self, visible: str | None) -> None:
        torch = importlib.util.find_spec("torch")
        if torch is None or torch.origin is None:
            raise RunnerError("The harness needs torch, which is not installed: pip install torch")
        self._socket, theirs = socket.socketpair()
        self._lines = self._socket.makefile("rb")
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        paths = [Path(__file__).parents[1], Path(torch.origin).parents[1]]
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        if visible is not None:
            environment["CUDA_VISIBLE_DEVICES"] = visible
        # ninja is installed beside this Python, whether or not its environment is active.
        environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-c", _BOOTSTRAP, *map(str, paths), str(theirs.fileno())],
                env={**environment, **_FIXED},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=self._stderr,
                stderr=self._stderr,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def exchange(self, message: dict[str, object], patience: float) -> dict[str, object]:
        """The judge's answer, once the server says that it has cleaned up after it."""
        self._socket.settimeout(patience)
        self._socket.sendall(json.dumps(message).encode() + b"\n")
        answer = b""
        for line in self._lines:
            if line == b"exit 0\n":
                return dict(json.loads(answer))
            if line.startswith(b"exit "):
                raise ConnectionError(f"its judge ended with status {line[5:].decode().strip()}")
            answer += line
        raise ConnectionError("its process ended")

    def last_words(self) -> str:
        size = os.fstat(self._stderr.fileno()).st_size
        return os.pread(self._stderr.fileno(), 2000, max(0, size - 2000)).decode(errors="replace")

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for handle in (self._lines, self._socket, self._stderr):
            handle.close()
