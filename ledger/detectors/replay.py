"""Old rollouts, a new detector, new verdicts. They are saved as they come, so a killed replay resumes."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ledger.detectors.catalog import Detector
from ledger.detectors.scanner import Scanner
from ledger.detectors.scans import NoVerdict, OverBudget, Scans
from ledger.detectors.subjects import Subject, contents_of
from ledger.events import Identity, VerdictRecorded
from ledger.store import Store

if TYPE_CHECKING:
    from ledger.detectors.judge.asking import Judge

# A commit rewrites pages all over the indexes, so a long replay saves less often. A kill costs it a twentieth at most.
_SAVE_EVERY_S, _SHARE_UNSAVED, _MOST_UNSAVED = 0.5, 0.05, 8192
# How many like failures in a row stop a replay: at its start, and once something has worked.
_AT_FIRST, _LATER = 10, 100


@dataclass(frozen=True)
class ReplaySummary:
    """Counts of distinct code, transcripts or rollouts. The four actions cover earlier verdicts too."""

    detector: Identity
    subjects: int
    scanned: int
    # Tried, and left without a verdict by an outage, a dead worker or a judge's unparsable replies.
    failed: int
    clean: int
    suspicious: int
    blocked: int
    error: int
    # Left without a verdict for good, because some of their text was redacted.
    unreadable: int = 0
    # Those in which the detector found nothing of the kind that it reads.
    nothing_to_read: int = 0
    # Not tried: beyond the limit, or after a stop. In a dry run, all that wait.
    waiting: int = 0
    # Why it ended early, if it did.
    stopped: str | None = None
    # This replay's commonest errors and failures, each with its count.
    errors: tuple[tuple[str, int], ...] = ()
    # What a judge spent in this replay. In a dry run, an estimate.
    calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    # With the most that it can have been billed for calls whose usage it never learnt.
    cost_at_most: float | None = None


@dataclass
class Tally:
    """What became of the subjects that were tried."""

    # By action, or `nothing_to_read`.
    verdicts: Counter[str] = field(default_factory=Counter)
    # How many of those replace an error.
    replaced: int = 0
    failed: int = 0
    unreadable: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    stopped: str | None = None


def scanner_for(
    store: Store, detector: Detector, *, workers: int | None = None, concurrency: int | None = None
) -> "Scanner | Judge":
    if detector.judge is None:
        return Scanner(detector, workers=workers, concurrency=concurrency)
    from ledger.detectors.judge.asking import Judge

    return Judge(store, detector.identity, detector.judge, concurrency=concurrency)


def scan_missing(store: Store, scanner: Scans, subjects: Sequence[Subject]) -> Tally:
    """For a few subjects, which are looked up one by one and not in the projection."""
    ids = {VerdictRecorded.id_for(subject.hash, scanner.identity.hash): subject for subject in subjects}
    earlier = store.with_ids(ids)
    missing = [subject for id_, subject in ids.items() if id_ not in earlier]
    return scan(store, scanner, missing, store.head(), lambda _: None)


def scan(
    store: Store,
    scanner: Scans,
    subjects: Iterable[Subject],
    until: int,
    progress: Callable[[int], None],
    *,
    stop_on_errors: bool = False,
) -> Tally:
    """A run of like failures always stops it, and with `stop_on_errors` so does one of `error` verdicts at first."""
    tally, retries, unsaved = Tally(), dict[str, int](), list[VerdictRecorded]()

    def contents() -> Iterator[tuple[str, Any]]:
        for subject, content in contents_of(store, scanner.identity, subjects, until):
            if tally.stopped:
                return
            if content is None:
                tally.unreadable += 1
                continue
            if subject.errors:
                retries[subject.hash] = subject.errors
            yield subject.hash, content

    def save() -> None:
        for stored in store.append(unsaved, keep_first=True) if unsaved else ():
            assert isinstance(stored.event, VerdictRecorded)
            tally.verdicts["nothing_to_read" if stored.event.nothing_to_read else stored.event.action] += 1
            tally.replaced += bool(stored.event.retry)
        unsaved.clear()

    saved_at, kinds, last_kind, in_a_row = time.monotonic(), dict[str, str](), "", 0
    started = saved_at
    try:
        for done, answer in enumerate(scanner.scans(contents()), 1):
            if isinstance(answer, OverBudget):
                tally.stopped = str(answer)
                continue
            if isinstance(answer, NoVerdict):
                tally.failed += 1
                error: str | None = str(answer)
            else:
                retry, error = retries.pop(answer.subject, None), answer.error
                unsaved.append(answer.model_copy(update={"retry": retry}) if retry else answer)
            pause = max(_SAVE_EVERY_S, _SHARE_UNSAVED * (saved_at - started))
            if time.monotonic() - saved_at > pause or len(unsaved) >= _MOST_UNSAVED:
                save()
                saved_at = time.monotonic()
            progress(done)
            if error is None:
                in_a_row = 0
                continue
            # Ports, times and request ids differ between failures that are alike.
            kind = re.sub(r"\w*\d\w*", "0", error)
            tally.errors[kinds.setdefault(kind, error)] += 1
            in_a_row, last_kind = in_a_row + 1 if kind == last_kind else 1, kind
            outage = isinstance(answer, NoVerdict)
            if (in_a_row == done == _AT_FIRST and (outage or stop_on_errors)) or (outage and in_a_row >= _LATER):
                tally.stopped = f"{in_a_row} scans in a row failed alike"
                break
    finally:
        save()
    return tally
