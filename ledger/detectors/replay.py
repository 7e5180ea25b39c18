"""Old code, new detector, new verdicts. What has a verdict already is skipped, so a killed replay resumes."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from ledger.detectors.subjects import transcript_content
from ledger.events import (
    BlobRedacted,
    Event,
    Identity,
    Message,
    ReplayFinished,
    ReplayStarted,
    SubmissionExtracted,
    TurnRecorded,
    VerdictRecorded,
)
from ledger.events.record import new_id
from ledger.events.runs import transcripts_in
from ledger.store import Store, StoredEvent

_BATCH = 256
_SAVE_EVERY_S = 0.5
# Each distinct subject by hash, with its messages if it is a transcript.
Subjects = dict[str, list[Message]]


class Scans(Protocol):
    identity: Identity

    def scans(self, subjects: Iterable[tuple[str, Any]]) -> Iterator[VerdictRecorded]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class ReplaySummary:
    """Counts of distinct code, or distinct transcripts. The four actions cover earlier verdicts too."""

    detector: Identity
    subjects: int
    scanned: int
    failed: int
    clean: int
    suspicious: int
    blocked: int
    error: int
    # Left without a verdict for good, because some of their text was redacted.
    unreadable: int = 0


def replay(
    store: Store, scanner: Scans, runs: Collection[str] | None, progress: Callable[[int, int], None]
) -> ReplaySummary:
    identity, until, replay_id = scanner.identity, store.head(), new_id()
    read = store.read(until=until, kind=SubmissionExtracted if identity.subject == "code" else TurnRecorded)
    subjects = subjects_in((stored.event for stored in read if runs is None or stored.run_id in runs), identity)
    chosen = None if runs is None else tuple(sorted(runs))
    store.append([ReplayStarted(replay_id=replay_id, detector=identity, until=until, runs=chosen)])
    summary = scan_missing(store, scanner, subjects, progress)
    store.append([ReplayFinished(replay_id=replay_id, scanned=summary.scanned, failed=summary.failed)])
    return summary


def subjects_in(events: Iterable[Event], identity: Identity) -> Subjects:
    if identity.subject == "code":
        return {event.code.hash: [] for event in events if isinstance(event, SubmissionExtracted) and event.code}
    return transcripts_in(event for event in events if isinstance(event, TurnRecorded))


def scan_missing(
    store: Store, scanner: Scans, subjects: Subjects, progress: Callable[[int, int], None]
) -> ReplaySummary:
    identity, actions, unscanned, unreadable = scanner.identity, Counter[str](), list[str](), 0
    # What was erased cannot be judged, and what is left of it would pass for clean.
    erased = {redaction.blob for redaction in store.all(BlobRedacted)}

    def count(verdicts: Iterable[StoredEvent]) -> None:
        actions.update(stored.event.action for stored in verdicts if isinstance(stored.event, VerdictRecorded))

    for batch in _batches(list(subjects)):
        ids = {VerdictRecorded.id_for(subject, identity.hash): subject for subject in batch}
        earlier = store.with_ids(ids)
        count(earlier.values())
        for subject in (subject for id_, subject in ids.items() if id_ not in earlier):
            if erased.isdisjoint([subject, *(blob.hash for m in subjects[subject] for blob in m.blobs if blob)]):
                unscanned.append(subject)
            else:
                unreadable += 1

    unsaved: list[VerdictRecorded] = []
    saved_at, scanned = time.monotonic(), 0
    try:
        for scanned, verdict in enumerate(scanner.scans(_contents(store, identity, unscanned, subjects)), 1):
            unsaved.append(verdict)
            if time.monotonic() - saved_at > _SAVE_EVERY_S:
                count(store.append(unsaved, keep_first=True))
                unsaved, saved_at = [], time.monotonic()
            progress(scanned, len(unscanned))
    finally:
        count(store.append(unsaved, keep_first=True))
    counts = {action: actions[action] for action in ("clean", "suspicious", "blocked", "error")}
    return ReplaySummary(identity, len(subjects), scanned, len(unscanned) - scanned, **counts, unreadable=unreadable)


def _contents(store: Store, identity: Identity, wanted: list[str], subjects: Subjects) -> Iterator[tuple[str, Any]]:
    for batch in _batches(wanted):
        if identity.subject == "code":
            texts = store.texts(batch)
            yield from ((subject, texts[subject]) for subject in batch)
        else:
            yield from ((subject, transcript_content(store, subjects[subject])) for subject in batch)


def _batches(items: list[str]) -> Iterator[list[str]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
