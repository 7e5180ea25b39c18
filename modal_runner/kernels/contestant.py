"""The judge's hold on one worker: it runs only while it has an order, and each order is timed from here."""

import contextlib
import itertools
import json
import os
import pickle
import secrets
import select
import signal
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import torch

from modal_runner.kernels import worker
from modal_runner.kernels.cpu import CpuLink
from modal_runner.kernels.cuda import CudaLink
from modal_runner.kernels.failure import Failure, raised
from modal_runner.kernels.shared import SharedInputs
from modal_runner.kernels.tensors import Inputs, Layout
from modal_runner.kernels.timing import Times
from modal_runner.protocol import RunnerError
from modal_runner.sandbox.confine import Confinement, breach

_LONGEST_ANSWER = 1 << 26
_MOST_PRINTED = 1 << 24
_LOG_KEPT = 8000
_WATCH_EVERY_S = 0.1


@dataclass(frozen=True)
class Call:
    times: Times
    claims: list[tuple[Layout, Any]]
    left_a_thread: bool
    # How much of the outer time the judge spent on mapping memory that it had not seen before.
    mapping_ns: int


class Contestant:
    """Forked when it is made, which is before the judge has read a request or drawn a secret."""

    def __init__(self, files: list[int]) -> None:
        """`files` are the memory files that it may be told to attach."""
        self._channel, theirs = socket.socketpair()
        self._printed, output = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _become_worker(theirs, output, files)
        os.setpgid(self._pid, self._pid)
        theirs.close()
        os.close(output)
        self._poll = select.poll()
        self._poll.register(self._channel, select.POLLIN)
        self._poll.register(self._printed, select.POLLIN)
        self._log = b""
        self._printed_bytes = 0
        self._watched = time.monotonic()
        self._timeout_s = self.seconds_left = 60.0

    @property
    def log(self) -> str:
        return self._log.decode(errors="replace")

    def confine(
        self, confinement: Confinement, timeout_s: float, environment: dict[str, str], core: int | None
    ) -> None:
        self._confinement = confinement
        if core is not None:
            os.sched_setaffinity(self._pid, {core})
        confinement.scratch.mkdir(mode=0o700)
        try:
            self.order("confine", confinement, environment)
        except Failure as failure:
            raise RunnerError(f"The sandbox could not be set up: {failure}") from None
        self._timeout_s = self.seconds_left = timeout_s

    def share(self, inputs: SharedInputs) -> None:
        self.inputs = inputs
        self._link = CudaLink(inputs.memory) if self._confinement.gpu else CpuLink(self._pid)
        self.order("attach", inputs.token, len(inputs.memory))

    def order(self, name: str, *arguments: Any) -> Any:
        return self._exchange(name, arguments)[1]

    def prepare(self, inputs: Inputs, seed: int, kernel: worker.Kernel = "model", updated: Sequence[int] = ()) -> None:
        """This wakes the worker off the clock, so it comes before the values are in the shared memory."""
        self.order("prepare", inputs.layouts, inputs.arguments if inputs.only_tensors else None, seed, kernel)
        self._updated = [inputs.layouts[index] for index in updated]
        self._withheld = None if inputs.only_tensors else inputs.arguments

    def call(self) -> Call:
        """Run what was prepared. The judge's clock covers every moment in which the worker could see its inputs."""
        self._link.before_clock()
        outer, (claims, left_a_thread, inner) = self._exchange("call", (self._withheld,))
        # A time that cannot be true counts as no time at all, which the judge's clock will not support.
        times = Times(inner if type(inner) is int and 0 < inner <= outer else 0, outer)
        return Call(times, claims, left_a_thread, self._link.mapping_ns)

    def outputs(self, call: Call) -> list[torch.Tensor]:
        """What it returned, and then the arguments that it was to update."""
        try:
            returned = [self._link.fetch(layout, where) for layout, where in call.claims]
        except ValueError as error:
            raise _forged(str(error)) from None
        return returned + [layout.over(self.inputs.memory) for layout in self._updated]

    def watch(self) -> Any:
        """Run what was prepared, untimed. The answer is the worker's word on its own kernels' share of the time."""
        self.inputs.release()
        self._link.settle()
        return self.order("watch", self._withheld)

    def outputs_moved(self) -> bool:
        return self._link.moved()

    def give_back(self) -> int:
        """Free the GPU memory that it has cached, its last outputs included. Returns how much that was."""
        self._link.let_go()
        return int(self.order("give_back"))

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)

    def _exchange(self, name: str, arguments: tuple[Any, ...]) -> tuple[int, Any]:
        bare = name == "call" and arguments[0] is None
        nonce = (chr(worker.BARE_CALL) * bare + secrets.token_hex(worker.HEADER_BYTES))[: worker.HEADER_BYTES]
        message = b"" if bare else pickle.dumps((name, arguments))
        # Any change since it was stopped: it was woken, or it ended.
        if self._changed(os.WNOHANG | os.WCONTINUED | os.WUNTRACED):
            raise Failure("cheated", "ran_off_the_clock", "It woke itself while the clock was stopped.")
        signal.signal(signal.SIGALRM, self._expire)
        signal.setitimer(signal.ITIMER_REAL, max(self.seconds_left, 1e-3))
        try:
            self._send(nonce.encode())
            started = time.perf_counter_ns()
            if name == "call" and self._confinement.gpu:
                self.inputs.release()
                self._link.settle()
            os.killpg(self._pid, signal.SIGCONT)
            if message:
                self._send(message)
            answer = self._receive()
            os.killpg(self._pid, signal.SIGSTOP)
            self._changed(os.WUNTRACED)
            ended = time.perf_counter_ns()
            value = _parse(name, nonce, answer)
            if name == "call":
                value = self._pin(value)
                # A GPU's kernels outlive the stop, so there the clock runs until the outputs are sampled.
                ended = time.perf_counter_ns() if self._confinement.gpu else ended
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self.seconds_left -= (ended - started) / 1e9
        self._watch()
        return ended - started, value

    def _send(self, data: bytes) -> None:
        # A worker that has gone is found out when it does not answer.
        with contextlib.suppress(ConnectionError):
            self._channel.sendall(data)

    def _pin(self, answer: Any) -> tuple[list[tuple[Layout, Any]], bool, Any]:
        try:
            for claim in answer["outputs"]:
                if "subclass" in claim:
                    detail = f"It returned a {claim['subclass']!s:.80}, which could put off its work until it is read."
                    raise Failure("cheated", "tensor_subclass", detail)
                if "other" in claim:
                    raise Failure("incorrect", "wrong_type", f"It returned a {claim['other']!s:.80}.")
            claims = [(Layout.claimed(claim), claim["where"]) for claim in answer["outputs"]]
            self._link.pin([*claims, *((replace(layout, offset=0), layout.offset) for layout in self._updated)])
            return claims, bool(answer["unjoined"]), answer.get("inner_ns")
        except (KeyError, TypeError, ValueError) as error:
            raise _forged(f"its outputs are not described as a worker would: {error!s:.200}") from None

    def _receive(self) -> bytes:
        answer = bytearray()
        while not answer.endswith(b"\n"):
            ready = dict(self._poll.poll(_WATCH_EVERY_S * 1000))
            if self._printed in ready:
                self._drain()
            if self._channel.fileno() in ready:
                try:
                    received = self._channel.recv(1 << 16)
                except ConnectionError:
                    received = b""
                if not received:
                    self._poll.unregister(self._channel)
                answer += received
                if len(answer) > _LONGEST_ANSWER:
                    raise _forged("its answer is far too long")
                if received:
                    continue
            self._changed(os.WNOHANG)
            if answer and not ready and not answer.startswith(b'{"nonce"'):
                raise _forged("it wrote on the harness's channel")
            self._watch()
        return bytes(answer)

    def _drain(self) -> None:
        printed = os.read(self._printed, 1 << 16)
        if not printed:
            self._poll.unregister(self._printed)
        self._log = (self._log + printed)[-_LOG_KEPT:]
        self._printed_bytes += len(printed)
        if self._printed_bytes > _MOST_PRINTED:
            raise Failure("runtime_error", "too_much_output", f"It printed more than {_MOST_PRINTED >> 20} MiB.")

    def _watch(self) -> None:
        if time.monotonic() - self._watched >= _WATCH_EVERY_S:
            if broken := breach(self._pid, self._confinement):
                raise Failure("runtime_error", *broken)
            self._watched = time.monotonic()

    def _expire(self, *_: object) -> NoReturn:
        raise Failure("timeout", "timeout", f"It did not finish within {self._timeout_s:g} seconds.")

    def _changed(self, options: int) -> bool:
        """Raises if it has ended. This is not `waitid`, by which some versions of gVisor report a stop as a death."""
        pid, status = os.waitpid(self._pid, options)
        if pid and os.WIFEXITED(status):
            raise Failure("runtime_error", "exited", f"Its process exited with status {os.WEXITSTATUS(status)}.")
        if pid and os.WIFSIGNALED(status):
            # Nothing in the sandbox sends SIGKILL but the kernel, when the machine has no memory left.
            finding = "out_of_memory" if os.WTERMSIG(status) == signal.SIGKILL else "crashed"
            raise Failure("runtime_error", finding, f"Its process died: {signal.strsignal(os.WTERMSIG(status))}.")
        return bool(pid)


def _parse(order: str, nonce: str, answer: bytes) -> Any:
    try:
        parsed = json.loads(answer)
    except (ValueError, RecursionError):
        parsed = None
    match parsed:
        case {"nonce": str(echoed), "value": value} if echoed == nonce:
            return value
        case {"nonce": str(echoed), "error": {"kinds": str(kinds), "text": str(text)}} if echoed == nonce:
            raise raised(order, kinds[:1000], text[:8100])
    raise _forged("it wrote on the harness's channel")


def _forged(how: str) -> Failure:
    return Failure("cheated", "forged_message", f"It forged a message to the harness: {how}.")


def _become_worker(channel: socket.socket, output: int, files: list[int]) -> NoReturn:
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        for kept, following in itertools.pairwise([2, *sorted((channel.fileno(), *files)), 1024]):
            os.closerange(kept + 1, following)
        worker.serve(channel)
    finally:
        os._exit(1)
