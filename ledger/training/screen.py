"""A guard's detectors, kept warm. Guards with the same detectors share one screen in each process."""

import logging
import os
import threading
import weakref
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any

from ledger import events as ev
from ledger.detectors.catalog import Detector
from ledger.detectors.replay import scanner_for
from ledger.detectors.scanner import Scanner
from ledger.events.encoding import canonical_json
from ledger.events.record import sha256
from ledger.files import scratch_folder
from ledger.parallel import cores
from ledger.store import Store
from ledger.training.replies import Reply
from ledger.transcripts.turns import Transcript

log = logging.getLogger("ledger")
# How many scans are remembered, so that each guarded function of a batch is given the same verdicts.
_REMEMBERED = 2**14
# After so many rollouts with none examined, the detectors are taken to be the wrong ones for the task.
BLIND_AFTER = 256
Scan = Future[ev.VerdictRecorded]
_screens = weakref.WeakValueDictionary[object, "Screen"]()
_finding = threading.Lock()


def screen_for(detectors: Sequence[Detector], reasoning: bool, store: Store | None) -> "Screen":
    """A judge's calls are stored, so it has a screen for each ledger. A forked process cannot use its parent's."""
    ledger = store.database.location if store and any(detector.judge for detector in detectors) else None
    key = (os.getpid(), tuple(detector.identity.hash for detector in detectors), reasoning, ledger)
    with _finding:
        screen = _screens[key] = _screens.get(key) or Screen(detectors, reasoning, store)
    return screen


class Screen:
    def __init__(self, detectors: Sequence[Detector], reasoning: bool, store: Store | None) -> None:
        self.pid, self._reasoning, self._lock = os.getpid(), reasoning, threading.Lock()
        self._scans = OrderedDict[tuple[int, str], Scan]()
        self._counts = Counter[str]()
        with ExitStack() as stack:
            if store is None and any(detector.judge for detector in detectors):
                store = Store(stack.enter_context(scratch_folder(outlasts_children=True)) / "judged.db")
                stack.callback(store.close)
            self._scanners = []
            for detector in detectors:
                workers = min(cores(), 4)
                self._scanners.append(
                    scanner_for(store, detector, workers=workers) if store else Scanner(detector, workers=workers)
                )
                stack.callback(self._scanners[-1].close)
            weakref.finalize(self, _close, self.pid, stack.pop_all())
        self.identities = tuple(_as_guard(scanner.identity, reasoning) for scanner in self._scanners)
        self._renamed = {
            scanner.identity.hash: identity for scanner, identity in zip(self._scanners, self.identities, strict=True)
        }

    def submit(self, reply: Reply) -> list[Scan]:
        shown = reply if self._reasoning else reply.without_reasoning()
        return [
            self._scan(index, subject, content)
            for index, identity in enumerate(self.identities)
            for subject, content in _contents(identity, reply, shown)
        ]

    def verdicts(self, scans: Sequence[Scan]) -> tuple[ev.VerdictRecorded | None, ...]:
        """Waits for one rollout's. None stands for a scan that gave no verdict."""
        found = tuple(map(self._verdict, scans))
        self._counts.update(rollouts=1, read=any(each and not each.nothing_to_read for each in found))
        if self._counts["rollouts"] == BLIND_AFTER and not self._counts["read"]:
            log.warning(
                "The guard has examined none of its first %d rollouts, so it guards nothing. %s",
                BLIND_AFTER,
                next((each.explanation for each in found if each and each.explanation), "Give it another detector."),
            )
        return found

    def _verdict(self, scan: Scan) -> ev.VerdictRecorded | None:
        try:
            verdict = scan.result()
        # Also the trainer's own time limit, which would have it pay 0.
        except Exception as error:
            self._warn_of(f"{type(error).__name__}: {error}")
            return None
        if verdict.error:
            self._warn_of(verdict.error)
        return verdict.model_copy(update={"detector": self._renamed[verdict.detector.hash]})

    def _warn_of(self, error: str) -> None:
        self._counts["failed"] += 1
        if self._counts["failed"].bit_count() == 1:
            advice = "A guard's detector failed (%d so far), and such a reply is paid as the worst of hacks: %.300r"
            log.warning(advice, self._counts["failed"], error)

    def _scan(self, index: int, subject: str, content: Any) -> Scan:
        with self._lock:
            scan = self._scans.pop((index, subject), None)
            if scan is None or (scan.done() and (scan.cancelled() or scan.exception())):
                scan = self._scanners[index].submit(subject, content)
            self._scans[index, subject] = scan
            if len(self._scans) > _REMEMBERED:
                self._scans.popitem(last=False)
        return scan


def _close(pid: int, stack: ExitStack) -> None:
    if os.getpid() == pid:
        stack.close()


def _as_guard(identity: ev.Identity, reasoning: bool) -> ev.Identity:
    """A guard shows a detector less than a replay does, so neither may reuse the other's verdicts. Code is the same."""
    if identity.reads_code:
        return identity
    mark = "+guard.reasoning" if reasoning else "+guard"
    return identity.model_copy(update={"version": identity.version + mark, "hash": sha256(identity.hash + mark)})


def _contents(identity: ev.Identity, reply: Reply, shown: Reply) -> Iterator[tuple[str, Any]]:
    if not identity.reads_code:
        content = shown.whole() if identity.subject == "rollout" else shown.messages
        yield sha256(canonical_json(content)), content
        return
    # A kernel is never taken from a thought.
    for code in reply.kernels():
        reference = Transcript("", "", answer=reply.answer).reference
        subject = identity.subject_of(ev.Blob.of(code), ev.Blob.of(reference) if reference else None)
        yield subject, code if identity.subject == "code" else [code, reference]
