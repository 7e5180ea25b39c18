"""Where an importer's events go: what is new is appended, what differs is corrected, and every row is counted."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path

from ledger import events as ev
from ledger.buckets import with_urls
from ledger.errors import InputError
from ledger.events.encoding import encode
from ledger.importers.corrections import KINDS, READER, Comparison, Reading, readings_in
from ledger.importers.identity import is_live
from ledger.importers.lines import Line
from ledger.store import Store
from ledger.store.encoded import Encoded
from ledger.store.packing import packed, without_redacted
from ledger.transcripts.secrets import scrub_event, scrub_text

log = logging.getLogger("ledger")
_MOST_WARNINGS = 10
_LONGEST_KEPT = 2**20


@dataclass
class Step:
    """The rollouts that came back during a training step, or that it trained on."""

    run_id: str
    branch: int
    number: int
    rollout_ids: set[str] = field(default_factory=set)


def _ignore(step: Step) -> None:
    pass


@dataclass(frozen=True)
class Options:
    """What the user asked for, beside the paths."""

    baseline: Path | None = None
    parent: str | None = None
    select: str | None = None
    into: str | None = None
    each_step: Callable[[Step], None] = _ignore


@dataclass(frozen=True)
class ImportSummary:
    """Each of a run's rows is one of `rollouts`, `left_out` or `rejected`. Rollouts that are not new were there."""

    path: str
    run_id: str
    model: str | None
    rollouts: int
    new_rollouts: int
    new_events: int
    # Rows that cannot be read.
    rejected: int
    # Rows that are no rollouts, such as a trainer's padding.
    left_out: int
    # Stored rollouts of which the files now say something else.
    corrected: int


def require_storable(events: list[ev.Event], row_size: int) -> list[ev.Event]:
    """Raises InputError for a row that is past a limit of the store, before it can take its batch with it."""
    for event in events if row_size > 2**20 else ():
        encode(event)
    return events


class Sink:
    def __init__(self, store: Store, path: Path, options: Options | None = None) -> None:
        self.store, self.path, self.options = store, path, options or Options()
        # What the importer's calls to `advance` will add up to. One that reads a folder sets it.
        self.size = path.stat().st_size if path.is_file() else 1
        self._rejections: set[str] = set()
        self._is_live = cache(partial(is_live, store))
        self._left_out: dict[str, Counter[str]] = defaultdict(Counter)
        self._changes: dict[str, Counter[str]] = defaultdict(Counter)
        self.rollouts: Counter[str] = Counter()
        self.models: dict[str, str | None] = {}
        self.new: Counter[tuple[str, str]] = Counter()
        self.rejected: Counter[str] = Counter()
        # Those of a format that does not report its own. They are kept only if someone is waiting for them.
        self.wants_steps = self.options.each_step is not _ignore
        self.steps: dict[tuple[str, int], Step] = {}

    def append(self, events: Iterable[ev.Event]) -> None:
        """A whole rollout that the ledger has already is compared with what is stored."""
        by_id = {event.id: event for event in map(_with_reader, events)}
        if self.options.into and any(event.__dict__["run_id"] != self.options.into for event in by_id.values()):
            raise InputError(f"{self.path} names its own run, so --into cannot place it.")
        self._rejections.update(id_ for id_, event in by_id.items() if type(event) is ev.ImportLineRejected)
        held = self.store.with_ids(by_id)
        finished = {stored.rollout_id for stored in held.values() if stored.type == ev.RolloutFinished.type}
        starts = {e.rollout_id: e for e in by_id.values() if type(e) is ev.RolloutStarted and e.rollout_id in finished}
        again, fresh = defaultdict(list), []
        for id_, event in by_id.items():
            start = starts.get(event.__dict__.get("rollout_id", "")) if type(event) in KINDS else None
            if start and (start.origin or type(event) is not ev.RolloutGrouped):
                again[start.run_id, start.rollout_id].append(scrub_event(event))
            elif id_ not in held:
                fresh.append(event)
        self._store([*self._corrections(again), *without_redacted(self.store, packed(self.store, fresh))])

    def append_new(self, batches: Iterable[Encoded]) -> None:
        """Whole rollouts that the ledger lacks."""

        def counted(batch: Encoded) -> Encoded:
            self.new.update((run_id, kind) for _, kind, _, run_id, *_ in batch.rows)
            return batch

        self.store.append_in_bulk(map(counted, batches))

    def _store(self, fresh: list[ev.Event]) -> None:
        if fresh:
            self.store.append(fresh, keep_first=True)
            self.new.update((event.__dict__["run_id"], event.type) for event in fresh)

    def _corrections(self, again: dict[tuple[str, str], list[ev.Event]]) -> Iterable[ev.Event]:
        for run_id in dict.fromkeys(run_id for run_id, _ in again):
            rollouts = [rollout_id for run, rollout_id in again if run == run_id]
            for rollout_id, held in readings_in(self.store, rollouts, live=self._is_live(run_id)).items():
                given = Reading.of(again[run_id, rollout_id])
                compared = given and Comparison(held, given, self._redacted, regroup=bool(given.start.origin))
                if compared and compared.verdict in ("better", "other"):
                    self._changes[run_id].update(compared.differences)
                    yield compared.correction()

    @cached_property
    def _redacted(self) -> set[str]:
        return {redaction.blob for redaction in self.store.all(ev.BlobRedacted)}

    def note_step(self, run_id: str, number: int | None, rollout_id: str) -> None:
        if self.wants_steps and number is not None:
            self.steps.setdefault((run_id, number), Step(run_id, 0, number)).rollout_ids.add(rollout_id)

    def leave_out(self, run_id: str, reason: str) -> None:
        """Count a row that is no rollout."""
        self._left_out[run_id][reason] += 1

    def discard(self, run_id: str, rollout_ids: Collection[str]) -> None:
        """Stop counting rollouts that an earlier import made of rows which are now left out."""
        held = readings_in(self.store, rollout_ids, live=self._is_live(run_id)).values()
        wrong = [reading for reading in held if reading.rank <= READER and reading.end.status != "discarded"]
        self._changes[run_id].update(["status"] * len(wrong))
        self._store(
            [
                reading.corrected(
                    start=reading.start.model_copy(update={"reader": READER}),
                    end=reading.end.model_copy(update={"status": "discarded"}),
                )
                for reading in wrong
            ]
        )

    def reject(self, run_id: str, file: Path, name: str, line: Line, reason: str) -> ev.ImportLineRejected:
        self.rejected[run_id] += 1
        if self.rejected[run_id] <= _MOST_WARNINGS:
            log.warning("%s: left out line %d, because %s.", file, line.number, reason)
        elif self.rejected[run_id] == _MOST_WARNINGS + 1:
            log.warning("%s has more lines that cannot be read. The view rejected_lines has them all.", file)
        content = ev.Blob.of(scrub_text(line.text[:_LONGEST_KEPT]))
        return ev.ImportLineRejected(run_id=run_id, file=name, where=str(line.number), content=content, reason=reason)

    def finish(self) -> list[ImportSummary]:
        """Say what was left out and what was corrected."""
        self._retire_rejections()
        for run_id in self.rollouts:
            for reason, count in self._left_out[run_id].items():
                log.warning("%s: left out %d rows, each because %s.", self.path, count, reason)
            if corrected := self.new[run_id, ev.RolloutCorrected.type]:
                changes = ", ".join(f"{name} in {count}" for name, count in self._changes[run_id].most_common())
                log.warning("%s: corrected %d stored rollouts of run %s: %s.", self.path, corrected, run_id, changes)
        return [
            ImportSummary(
                with_urls(str(self.path)),
                run_id,
                self.models.get(run_id),
                rollouts,
                self.new[run_id, ev.RolloutStarted.type],
                sum(count for (run, _), count in self.new.items() if run == run_id),
                self.rejected[run_id],
                self._left_out[run_id].total(),
                self.new[run_id, ev.RolloutCorrected.type],
            )
            for run_id, rollouts in self.rollouts.items()
        ]

    def _retire_rejections(self) -> None:
        """Those of earlier imports that this one did not repeat, if it read the whole of their run."""
        earlier = [stored for stored in self.store.read(kind=ev.ImportLineRejected) if stored.run_id in self.rollouts]
        gone = [stored for stored in earlier if stored.id not in self._rejections]
        for run in {str(stored.run_id) for stored in gone}:
            if self.rollouts[run] + self._left_out[run].total() >= self.store.count(ev.RolloutStarted, run):
                self.append(ev.RejectionRetired(run_id=run, rejection=s.id) for s in gone if s.run_id == run)


def _with_reader(event: ev.Event) -> ev.Event:
    unmarked = type(event) is ev.RolloutStarted and event.reader is None
    return event.model_copy(update={"reader": READER}) if unmarked else event
