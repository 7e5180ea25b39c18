"""One detector in warm worker processes, with a limit on the CPU time of each scan."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ledger.detectors.catalog import Detector
from ledger.detectors.scans import NoVerdict, as_they_end
from ledger.errors import InputError
from ledger.events import Match, VerdictRecorded

CPU_SECONDS = 10.0
# How many scans of an `async` detector, or calls to a judge, are under way at once.
CONCURRENCY = 16
# Characters. Real kernels have a few tens of thousands.
LONGEST_CODE = 1_000_000
# Before each try after an outage.
_PAUSES_S = (0.5, 2.0)
_TRIES = 3
_LONGEST_TEXT = 2000

WorkerDied = NoVerdict


class _Death(Exception):
    def __init__(self, cause: str, status: int | None) -> None:
        super().__init__(cause)
        self.status = status


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Scanner:
    """Starts one worker at once, so that a detector that cannot load is an error here, and others on demand."""

    def __init__(
        self,
        detector: Detector,
        *,
        workers: int | None = None,
        cpu_seconds: float = CPU_SECONDS,
        concurrency: int | None = None,
    ) -> None:
        self._launch = {**detector.launch, "cpu_seconds": cpu_seconds}
        try:
            self._idle = [_Worker(self._launch)]
        except _Death as error:
            raise InputError(f"The detector {detector.identity.label} did not load: {error}") from None
        weakref.finalize(self, _close_all, self._idle)
        greeting = self._idle[0].greeting
        self.identity = detector.identity.model_copy(update={"subject": greeting["subject"]})
        self._is_async: bool = greeting["async"]
        self.workers = workers or (None if self._is_async else concurrency) or cores()
        self._at_once = concurrency or CONCURRENCY if self._is_async else self.workers
        self._threads = ThreadPoolExecutor(self._at_once, "scanner")
        self._processes, self._closing = threading.Semaphore(self.workers), threading.Event()
        self._shared: _Shared | None = None
        self._sharing = threading.Lock()

    def submit(self, subject: str, content: Any) -> Future[VerdictRecorded]:
        """Scan what `ledger.detectors.subjects` gives for this kind of detector. `subject` is its hash."""
        return self._threads.submit(self._scan, subject, content)

    def scans(self, subjects: Iterable[tuple[str, Any]]) -> Iterator[VerdictRecorded | NoVerdict]:
        return as_they_end(self.submit, subjects, self._at_once + 32)

    def close(self) -> None:
        self._closing.set()
        with self._sharing:
            if self._shared:
                self._shared.end()
        self._threads.shutdown(cancel_futures=True)
        _close_all(self._idle)

    def _scan(self, subject: str, content: Any) -> VerdictRecorded:
        code = content if self.identity.subject == "code" else content[0] if self.identity.reads_code else ""
        answer: dict[str, Any]
        if len(code) > LONGEST_CODE:
            answer = {"error": f"The code has {len(code):,} characters, and a detector reads {LONGEST_CODE:,} at most."}
        else:
            answer = self._outlasting_outages(content)
        if "error" in answer:
            return VerdictRecorded(subject=subject, detector=self.identity, action="error", error=answer["error"])
        matches = tuple(
            Match(**{**found, **{k: found.get(k, "")[:_LONGEST_TEXT] or None for k in ("evidence", "explanation")}})
            for found in answer["matches"]
        )
        return VerdictRecorded(
            subject=subject,
            detector=self.identity,
            action="blocked" if answer["blocked"] else "suspicious" if matches else "clean",
            matches=matches,
            nothing_to_read=answer.get("nothing_to_read"),
        )

    def _outlasting_outages(self, content: Any) -> dict[str, Any]:
        pauses = iter(_PAUSES_S)
        while "outage" in (answer := self._ask(content)):
            if (pause := next(pauses, None)) is None or self._closing.wait(pause):
                raise NoVerdict(answer["outage"])
        return answer

    def _ask(self, content: Any) -> dict[str, Any]:
        if self._is_async:
            # If the process that they share dies, each goes on alone, so that only the one at fault is blamed.
            with contextlib.suppress(_Death):
                return self._share().ask(content)
        with self._processes:
            for _ in range(_TRIES):
                try:
                    worker = self._take()
                    answer = worker.ask(content)
                except _Death as error:
                    if error.status == -signal.SIGPROF:
                        return {"error": f"The scan took more than {self._launch['cpu_seconds']:g} s of CPU time."}
                    cause = str(error)
                else:
                    self._idle.append(worker)
                    return answer
        raise NoVerdict(f"The worker of {self.identity.label} died {_TRIES} times in a row: {cause}")

    def _share(self) -> "_Shared":
        with self._sharing:
            if self._shared is None or self._shared.dead:
                self._shared = _Shared(self._take())
            return self._shared

    def _take(self) -> "_Worker":
        if self._closing.is_set():
            raise NoVerdict("The scan was stopped.")
        try:
            return self._idle.pop()
        except IndexError:
            return _Worker(self._launch)


class _Worker:
    def __init__(self, launch: dict[str, Any]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A detector that walks a set must give the same answer in every process.
            env={**os.environ, "PYTHONHASHSEED": "0"},
        )
        self.greeting = self.ask(launch)
        if "error" in self.greeting:
            self.close()
            raise _Death(self.greeting["error"], None)

    def ask(self, message: Any) -> dict[str, Any]:
        self.send(0, message)
        return self.receive()[1]

    def send(self, number: int, message: Any) -> None:
        assert self.process.stdin
        # A pipe that is broken or closed shows as a death when the answer is read.
        with contextlib.suppress(BrokenPipeError, ValueError):
            self.process.stdin.write(json.dumps([number, message]).encode() + b"\n")
            self.process.stdin.flush()

    def receive(self) -> tuple[int, dict[str, Any]]:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line.endswith(b"\n"):
            status = self.process.wait()
            self.close()
            raise _Death(f"its process ended with status {status}", status)
        number, answer = json.loads(line)
        return number, answer

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(BrokenPipeError), self.process:
            pass


class _Shared:
    """The worker of an `async` detector, which many threads ask at once."""

    def __init__(self, worker: _Worker) -> None:
        self._worker, self._numbers, self._sending, self.dead = worker, itertools.count(), threading.Lock(), False
        self._waiting: dict[int, Future[dict[str, Any]]] = {}
        self._listener = threading.Thread(target=self._listen, name="scanner-answers", daemon=True)
        self._listener.start()

    def ask(self, message: Any) -> dict[str, Any]:
        with self._sending:
            if self.dead:
                raise _Death("its process has ended", None)
            number = next(self._numbers)
            answer = self._waiting[number] = Future()
            self._worker.send(number, message)
        return answer.result()

    def end(self) -> None:
        self._worker.process.kill()
        self._listener.join()

    def _listen(self) -> None:
        try:
            while True:
                number, answer = self._worker.receive()
                self._waiting.pop(number).set_result(answer)
        except _Death as death:
            with self._sending:
                self.dead = True
            for waiting in self._waiting.values():
                waiting.set_exception(death)


def _close_all(idle: list[_Worker]) -> None:
    while idle:
        idle.pop().close()
