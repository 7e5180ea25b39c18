"""Rows in our columns, as runs."""

import contextlib
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ledger import events as ev
from ledger.errors import InputError
from ledger.importers import identity
from ledger.importers.corrections import Reading, contradicts, readings_in
from ledger.importers.elsewhere import scrubbing_in_processes
from ledger.importers.identity import Found, Recogniser, Seen, rollout_id_of
from ledger.importers.lines import MISSHAPEN, Line
from ledger.importers.sink import Sink
from ledger.importers.tabular.building import Builder, Placed, Tally
from ledger.importers.tabular.columns import Row
from ledger.importers.tabular.drafts import Drafted, Drafts, LeftOut, Part, SavedRow, Shape, drafted_in
from ledger.store.encoded import Encoded

__all__ = ["LeftOut", "SavedRow", "Shape", "import_rows", "imported_run"]

log = logging.getLogger("ledger")
_NOT_ITS_ROLLOUTS = "%s: its rows carry the marks of run %s, but are not its rollouts. They are a run of their own."
_UNKNOWN = "%s: %d rows have a reward that is missing, NaN or infinite, so it is unknown."
_Batch = list[tuple[Seen, bytes]]
# The run and the id of each row that the ledger has, by its origin.
_Held = dict[str, tuple[str, str]]


def imported_run(name: str | None, env: str | None = None, **settings: Any) -> ev.RunStarted:
    """A run for `import_rows`, which gives it its id."""
    return ev.RunStarted(
        run_id="unknown", env=env or "unknown", name=name, source="imported", rewards="recorded", **settings
    )


def import_rows(
    sink: Sink,
    run: ev.RunStarted,
    rows: Iterable[Row | SavedRow],
    *,
    shape: Shape = lambda row: row,
    trusted: bool = False,
    portable: bool = False,
    saved_at: float | None = None,
    status: Literal["completed", "error", "cancelled"] | None = "completed",
) -> str:
    """Returns the run's id, and does not use the one in `run`. With no `status`, the run stays open.

    `shape` turns a saved row into our columns. If it is `portable`, meaning that it pickles and depends on nothing
    but the row, other processes may run it.
    """
    saved = (
        row if isinstance(row, SavedRow) else SavedRow(sink.path, sink.path.name, Line.of(number, row))
        for number, row in enumerate(rows, 1)
    )
    with contextlib.closing(Drafts()) as drafts:
        drafts.fill(saved, shape, trusted=trusted, portable=portable, saved_at=saved_at)
        _require_some(sink, drafts)
        of_run = partial(_Run, sink, drafts, run, saved_at)
        for marked in [marked for marked in drafts.parts if marked]:
            if sink.options.into not in (None, marked):
                drafts.forget_marks(marked)
            elif not of_run(marked).marks_hold():
                log.warning(_NOT_ITS_ROLLOUTS, sink.path, marked)
                drafts.forget_marks(marked)
        run_ids = [of_run(marked).store(status) for marked in drafts.parts]
        # A row with no draft has no marks either.
        for batch in drafts.batches(None) if None not in drafts.parts else ():
            sink.append(event for _, row in batch for event in _set_aside(sink, run_ids[0], drafted_in(row)))
    return run_ids[0]


def _require_some(sink: Sink, drafts: Drafts) -> None:
    if drafts.parts:
        return
    for first in (drafted_in(row) for _, row in next(drafts.batches(None), ())):
        raise InputError(f"No row of {sink.path} can be imported. Row {first.number} cannot, because {first.why}.")
    raise InputError(f"{sink.path} has no rows.")


def _set_aside(sink: Sink, run_id: str, row: Drafted) -> list[ev.Event]:
    if row.unread is None:
        sink.leave_out(run_id, row.why)
        return []
    return [sink.reject(run_id, Path(row.file), row.name, Line(row.number, row.unread), row.why)]


class _Run:
    """The rows whose marks name one run, or those that have none."""

    def __init__(
        self, sink: Sink, drafts: Drafts, run: ev.RunStarted, saved_at: float | None, marked: str | None
    ) -> None:
        self._sink, self._drafts, self._marked = sink, drafts, marked
        self._run = run.model_copy(update={"kind": "train"}) if marked in drafts.stepped else run
        self._parts = self._described()
        self._starts = sorted({part.part: part for part in self._parts.values()}.values(), key=lambda p: p.part or "")
        self._recogniser = Recogniser(sink.store, self._starts, partial(drafts.seen, marked))
        names = {said: start.part for said, start in self._parts.items()}
        self._builder = Builder(names, self._starts[0].part, bool(marked), saved_at)
        self._unknown_rewards = 0

    def _described(self) -> dict[Part, ev.RunStarted]:
        """The start of each part. Rows that name several environments or models have a part for each."""
        run, parts = self._run, self._drafts.parts[self._marked]
        if exported := self._drafts.exported_parts.get(self._marked):
            # An export's metadata has the settings of only one part.
            if {part.env for part in exported} != {run.env}:
                run = run.model_copy(update={"args": {}, "sampling": {}})
            return {p: run.model_copy(update={"env": p.env, "model": p.model, "part": p.name}) for p in exported}
        if run.model or run.env != "unknown":
            return dict.fromkeys(parts, run)
        own = {part: run.model_copy(update={"env": part.env or "unknown", "model": part.model}) for part in parts}
        if len(own) == 1:
            return own
        return {key: part.model_copy(update={"part": f"{part.env}:{part.model or ''}"}) for key, part in own.items()}

    def marks_hold(self) -> bool:
        """Whether the rows are the rollouts that their marks name, and not new ones made from those."""
        assert self._marked
        store = self._sink.store
        if not self._drafts.names_each_rollout_once(self._marked):
            return False
        ours, theirs = ({s.model for s in starts} for starts in (self._starts, identity.starts_of(store, self._marked)))
        if theirs and None not in ours | theirs and not ours & theirs:
            return False
        for batch in self._drafts.batches(self._marked) if theirs else ():
            held = readings_in(store, [str(seen.rollout_id) for seen, _ in batch])
            for seen, row in batch:
                if (stored := held.get(str(seen.rollout_id))) and stored.start.origin != seen.origin:
                    with contextlib.suppress(*MISSHAPEN):
                        ids = (self._marked, stored.start.rollout_id, seen.origin)
                        given = Reading.of(self._builder.events(drafted_in(row), *ids))
                        if given and contradicts(stored, given):
                            return False
        return True

    def store(self, status: Literal["completed", "error", "cancelled"] | None) -> str:
        sink, store, found = self._sink, self._sink.store, self._find()
        runs, live = (found.run_id, *found.others), identity.is_live(store, found.run_id)
        held_parts = {start.part for run_id in runs for start in identity.starts_of(store, run_id)}
        # A copy that has lost its metadata, or gained it, may divide the same rows into other parts.
        redivided = not (found.grows or found.others or held_parts >= {start.part for start in self._starts})
        starts = (start.model_copy(update={"run_id": run_id}) for run_id in runs for start in self._starts)
        events: list[ev.Event] = [] if live or redivided else [e for s in starts for e in identity.started(store, s)]
        sink.models |= dict.fromkeys(runs, self._starts[0].model if len(self._starts) == 1 else None)
        unchanged = self._drafts.constant and not (found.grows or self._marked or self._recogniser.read_otherwise)
        correcting = found.whole and not redivided and not unchanged
        self._store_rows(runs, events, is_new=not held_parts, correcting=correcting)
        if self._unknown_rewards:
            log.warning(_UNKNOWN, sink.path, self._unknown_rewards)
        if found.others:
            log.warning("%s: an earlier release stored it as %d runs, and they stay apart.", sink.path, len(runs))
        if status and self._run.kind != "train" and not live:
            sink.append([ev.RunFinished(run_id=found.run_id, status=status)])
        return found.run_id

    def _find(self) -> Found:
        recogniser, marked = self._recogniser, self._marked
        if into := self._sink.options.into:
            return replace(recogniser.named(into), whole=True)
        if marked and not self._drafts.has_exported_origins(marked):
            return recogniser.named(marked)
        return recogniser.find(str(self._sink.path), given_id=marked, copy=bool(marked), files=len(self._drafts.files))

    def _store_rows(self, runs: Sequence[str], starts: list[ev.Event], *, is_new: bool, correcting: bool) -> None:
        """New rollouts go to the first of the runs. Its `starts` share a commit with the first rows."""

        def with_held(batch: _Batch) -> tuple[_Batch, _Held]:
            rows = [] if is_new and not self._marked else [seen for seen, _ in batch if seen.origin]
            found = ((run, self._recogniser.ids_in(run, rows)) for run in runs)
            return batch, {origin: (run, id_) for run, ids in found for origin, id_ in ids.items()}

        # A marked row may complete a rollout that was recorded live, and a pack may hold a text that was redacted.
        plain = not self._marked and not self._sink.store.last_redaction()
        batches = map(with_held, self._drafts.batches(self._marked))
        self._store_batch(*next(batches), runs[0], starts, correcting=correcting)
        for in_bulk, some in itertools.groupby(batches, lambda each: plain and not each[1]):
            if in_bulk:
                self._sink.append_new(self._encoded(runs[0], (batch for batch, _ in some)))
            else:
                for batch, held in some:
                    self._store_batch(batch, held, runs[0], [], correcting=correcting)

    def _encoded(self, run_id: str, batches: Iterable[_Batch]) -> Iterator[Encoded]:
        rows = ([(seen.origin, row) for seen, row in batch] for batch in batches)
        for encoded, tally in scrubbing_in_processes(partial(self._builder.encode_new, run_id), rows):
            if rejections := self._count(tally):
                self._sink.append(rejections)
            yield encoded

    def _store_batch(
        self, batch: _Batch, held: _Held, run_id: str, starts: list[ev.Event], *, correcting: bool
    ) -> None:
        ends = [] if correcting else [ev.RolloutFinished.id_for(rollout_id) for _, rollout_id in held.values()]
        settled = {stored.rollout_id for stored in self._sink.store.with_ids(ends).values()}
        placed, discarded = list[Placed](), defaultdict(list)
        for seen, saved in batch:
            row, marked = drafted_in(saved), seen.rollout_id if run_id == self._marked else None
            own_run, rollout_id = held.get(seen.origin) or (run_id, marked or rollout_id_of(run_id, seen.origin))
            placed.append(Placed(row, seen.origin, own_run, rollout_id, rollout_id in settled))
            if correcting and not row.draft and row.unread is None and seen.origin in held:
                discarded[own_run].append(rollout_id)
        events, tally = self._builder.build(placed)
        self._sink.append([*starts, *events, *self._count(tally)])
        for own_run, rollout_ids in discarded.items():
            self._sink.discard(own_run, rollout_ids)

    def _count(self, tally: Tally) -> list[ev.Event]:
        """Returns the events of the rows that are rejected."""
        self._sink.rollouts.update(tally.rollouts)
        self._unknown_rewards += tally.unknown_rewards
        for step in tally.steps:
            self._sink.note_step(*step)
        return [event for run_id, row in tally.set_aside for event in _set_aside(self._sink, run_id, row)]
