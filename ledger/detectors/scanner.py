"""One detector in warm worker processes, with a limit on the CPU time of each scan."""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from ledger.detectors.catalog import Detector
from ledger.detectors.scans import NoVerdict, as_they_end
from ledger.detectors.worker import Held
from ledger.errors import InputError
from ledger.events import Match, VerdictRecorded
from ledger.parallel import OutOfCpuTime, Worker, WorkerDied, Workers, cores

CPU_SECONDS = 10.0
# A scan that waits, as on a lock or a server, has this many times as long on the clock.
_PATIENCE = 30
# How many scans of an `async` detector, or calls to a judge, are under way at once.
CONCURRENCY = 16
# Characters. Real kernels have a few tens of thousands.
LONGEST_CODE = 1_000_000
# Before each try after an outage.
_PAUSES_S = (0.5, 2.0)
_TRIES = 3
_BATCH_SECONDS, _LARGEST_BATCH = 0.05, 64
_LONGEST_TEXT = 2000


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
        self._start, self._cpu_seconds = partial(Held, detector.launch), cpu_seconds
        try:
            greeting = (first := Worker(self._start)).call("greeting")
        except WorkerDied as error:
            greeting = {"error": str(error)}
        if "error" in greeting:
            refusal = InputError(f"The detector {detector.identity.label} did not load: {greeting['error']}")
            refusal.add_note(greeting.get("traceback", ""))
            raise refusal
        self.identity = detector.identity.model_copy(update={"subject": greeting["subject"]})
        self._is_async: bool = greeting["async"]
        self.workers = workers or (None if self._is_async else concurrency) or cores()
        self._at_once = concurrency or CONCURRENCY if self._is_async else self.workers
        self._threads = ThreadPoolExecutor(self._at_once, "scanner")
        self._processes, self._closing = Workers(self._start, self.workers), threading.Event()
        self._shared = _Shared(first, cpu_seconds) if self._is_async else None
        self._sharing = threading.Lock()
        self._scanned, self._seconds = 0, 0.0
        if not self._is_async:
            self._processes.add(first)

    def submit(self, subject: str, content: Any) -> Future[VerdictRecorded]:
        """Scan what `ledger.detectors.subjects` gives for this kind of detector. `subject` is its hash."""
        return self._threads.submit(self._scan, subject, content)

    def scans(self, subjects: Iterable[tuple[str, Any]]) -> Iterator[VerdictRecorded | NoVerdict]:
        if self._is_async:
            yield from as_they_end((self.submit(*each) for each in subjects), self._at_once + 32)
            return
        remaining = iter(subjects)
        batches = iter(lambda: list(itertools.islice(remaining, self._batch_size())), [])
        for some in as_they_end((self._threads.submit(self._scan_all, batch) for batch in batches), 2 * self._at_once):
            yield from [some] if isinstance(some, NoVerdict) else some

    def close(self) -> None:
        self._closing.set()
        with self._sharing:
            if self._shared:
                self._shared.close()
        self._processes.close()
        self._threads.shutdown(cancel_futures=True)

    def answer(self, content: Any) -> dict[str, Any]:
        """Its `matches` and whether it is `blocked`; or else an `error` or an `outage`, with any `traceback`."""
        if len(code := self._code_in(content)) > LONGEST_CODE:
            return {"error": f"The code has {len(code):,} characters, and a detector reads {LONGEST_CODE:,} at most."}
        pauses = iter(_PAUSES_S)
        while "outage" in (answer := self._ask(content)) and "died" not in answer:
            if (pause := next(pauses, None)) is None or self._closing.wait(pause):
                break
        return answer

    def _code_in(self, content: Any) -> str:
        return str(content if self.identity.subject == "code" else content[0] if self.identity.reads_code else "")

    def _batch_size(self) -> int:
        """Calling a worker takes longer than a quick scan. The first scans go singly, to learn how long one takes."""
        quick = _BATCH_SECONDS * self._scanned / max(self._seconds, 1e-9)
        return max(1, int(min(_LARGEST_BATCH, self._scanned / 32, quick)))

    def _scan_all(self, batch: list[tuple[str, Any]]) -> list[VerdictRecorded | NoVerdict]:
        """If the worker dies or runs out of time, each is scanned by itself, so only the one at fault is blamed."""
        started, contents = time.monotonic(), [content for _, content in batch]
        answers: list[dict[str, Any]] = [{"outage": "It is yet to be scanned."}] * len(batch)
        if len(batch) > 1 and max(map(len, map(self._code_in, contents))) <= LONGEST_CODE:
            with suppress(WorkerDied):
                limit = self._cpu_seconds
                answers = self._processes.call("scan_each", contents, seconds=limit, cpu_seconds=limit)
        found: list[VerdictRecorded | NoVerdict] = []
        for (subject, content), answer in zip(batch, answers, strict=True):
            try:
                found.append(self._scan(subject, content) if "outage" in answer else self.verdict(subject, answer))
            except NoVerdict as failure:
                found.append(failure)
        self._scanned, self._seconds = self._scanned + len(batch), self._seconds + time.monotonic() - started
        return found

    def _scan(self, subject: str, content: Any) -> VerdictRecorded:
        return self.verdict(subject, self.answer(content))

    def verdict(self, subject: str, answer: dict[str, Any]) -> VerdictRecorded:
        if "outage" in answer:
            raise NoVerdict(answer["outage"])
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
            explanation=(answer.get("explanation") or "")[:_LONGEST_TEXT] or None,
        )

    def _ask(self, content: Any) -> dict[str, Any]:
        if self._is_async:
            # If the process that they share dies, each goes on alone, so that only the one at fault is blamed.
            with suppress(WorkerDied):
                return self._share().ask(content)
        for _ in range(_TRIES):
            try:
                return self._alone(content)
            except OutOfCpuTime:
                return {"error": f"The scan took more than {self._cpu_seconds:g} s of CPU time."}
            except WorkerDied as error:
                cause = str(error)
        return {"outage": f"The worker of {self.identity.label} died {_TRIES} times in a row: {cause}", "died": True}

    def _alone(self, content: Any) -> dict[str, Any]:
        seconds = _PATIENCE * self._cpu_seconds
        asked = ("finish", content, seconds) if self._is_async else ("scan", content)
        return self._processes.call(*asked, seconds=seconds, cpu_seconds=self._cpu_seconds)  # type: ignore[no-any-return]

    def _share(self) -> "_Shared":
        with self._sharing:
            if self._closing.is_set():
                raise NoVerdict("The scan was stopped.")
            if self._shared is None or self._shared.death:
                self._shared = _Shared(Worker(self._start), self._cpu_seconds)
            return self._shared


class _Shared:
    """The worker of an `async` detector, which many threads ask at once. They take turns to exchange with it.

    The limit on CPU time is then on how long one scan may keep the loop to itself.
    """

    def __init__(self, worker: Worker, cpu_seconds: float) -> None:
        self._worker, self._cpu_seconds, self._numbers = worker, cpu_seconds, itertools.count()
        self._new: dict[int, Any] = {}
        self._ended: dict[int, dict[str, Any]] = {}
        self._changed, self._busy = threading.Condition(), False
        self.close = worker.close
        self.death: WorkerDied | None = None

    def ask(self, content: Any) -> dict[str, Any]:
        with self._changed:
            self._new[number := next(self._numbers)] = content
        while True:
            with self._changed:
                self._changed.wait_for(lambda: number in self._ended or not self._busy)
                if number in self._ended:
                    return self._ended.pop(number)
                if self.death:
                    raise self.death
                new, self._new, self._busy = self._new, {}, True
            self._exchange(new)

    def _exchange(self, new: dict[int, Any]) -> None:
        seconds, ended = _PATIENCE * self._cpu_seconds, {}
        try:
            ended = self._worker.call("exchange", new, seconds, seconds=seconds, cpu_seconds=self._cpu_seconds)
        except WorkerDied as death:
            self.death = death
        finally:
            with self._changed:
                self._ended |= ended
                self._busy = False
                self._changed.notify_all()
