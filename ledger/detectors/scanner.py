"""One detector in warm worker processes, with a limit on the CPU time of each scan."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ledger.detectors.catalog import Detector
from ledger.errors import InputError, LedgerError
from ledger.events import Match, VerdictRecorded

CPU_SECONDS = 10.0
_TRIES = 3
_LONGEST_EVIDENCE = 2000


class WorkerDied(LedgerError):
    """There is no verdict: dying says nothing about the code."""


class _Death(Exception):
    def __init__(self, cause: str, status: int | None) -> None:
        super().__init__(cause)
        self.status = status


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Scanner:
    """Starts one worker at once, so that a detector that cannot load is an error here, and others on demand."""

    def __init__(self, detector: Detector, *, workers: int | None = None, cpu_seconds: float = CPU_SECONDS) -> None:
        self.workers = workers or cores()
        self._launch = {**detector.launch, "cpu_seconds": cpu_seconds}
        self._threads = ThreadPoolExecutor(self.workers, "scanner")
        try:
            self._idle = [_Worker(self._launch)]
        except _Death as error:
            raise InputError(f"The detector {detector.identity.label} did not load: {error}") from None
        self.identity = detector.identity.model_copy(update={"subject": self._idle[0].subject})
        weakref.finalize(self, _close_all, self._idle)

    def submit(self, subject: str, content: Any) -> Future[VerdictRecorded]:
        """Scan code, or a list of messages. `subject` is its hash."""
        return self._threads.submit(self._scan, subject, content)

    def scans(self, subjects: Iterable[tuple[str, Any]]) -> Iterator[VerdictRecorded]:
        """Keeps enough queued that no worker waits, and few enough that memory stays flat. A death gives no verdict."""
        submitted = (self.submit(subject, content) for subject, content in subjects)
        queued = deque(itertools.islice(submitted, 32 * self.workers))
        while queued:
            queued.extend(itertools.islice(submitted, 1))
            with contextlib.suppress(WorkerDied):
                yield queued.popleft().result()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        _close_all(self._idle)

    def _scan(self, subject: str, content: Any) -> VerdictRecorded:
        answer = self._ask(content)
        if "error" in answer:
            return VerdictRecorded(subject=subject, detector=self.identity, action="error", error=answer["error"])
        matches = tuple(
            Match(**{**found, "evidence": found.get("evidence", "")[:_LONGEST_EVIDENCE] or None})
            for found in answer["matches"]
        )
        return VerdictRecorded(
            subject=subject,
            detector=self.identity,
            action="blocked" if answer["blocked"] else "suspicious" if matches else "clean",
            matches=matches,
        )

    def _ask(self, content: Any) -> dict[str, Any]:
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
        raise WorkerDied(f"The worker of {self.identity.label} died {_TRIES} times in a row: {cause}")

    def _take(self) -> "_Worker":
        try:
            return self._idle.pop()
        except IndexError:
            return _Worker(self._launch)


class _Worker:
    def __init__(self, launch: dict[str, Any]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A detector that walks a set must give the same answer in every process.
            env={**os.environ, "PYTHONHASHSEED": "0"},
        )
        greeting = self.ask(launch)
        if "error" in greeting:
            self.close()
            raise _Death(greeting["error"], None)
        self.subject: str = greeting["subject"]

    def ask(self, message: Any) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            status = self._process.wait()
            self.close()
            raise _Death(f"its process ended with status {status}", status)
        return dict(json.loads(line))

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass


def _close_all(idle: list[_Worker]) -> None:
    while idle:
        idle.pop().close()
