"""Which of another ledger's runs and rollouts this one has already, by the rule that an import follows."""

import itertools
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from ledger import events as ev
from ledger.events.record import derive_id
from ledger.importers import identity
from ledger.importers.corrections import KINDS, Comparison, Reading, contradicts, events_by_rollout, readings_in
from ledger.importers.identity import Found, Recogniser, Seen, Unsettled
from ledger.jobs.merge.renaming import Renaming
from ledger.store import Store, StoredEvent
from ledger.store.transcripts import turns_in

_TOLD = {kind.type for kind in KINDS}


@dataclass
class _Shared:
    """An imported run that both ledgers have."""

    found: Found
    starts: list[ev.RunStarted]
    # By their ids in the source: the rollouts that both have, and those of which the source has the better reading.
    rollouts: list[str]
    better: list[str] = field(default_factory=list)


class _Rows:
    """Rollouts by run, in a temporary database, since a run may have millions."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript("""
            CREATE TABLE rows (run, origin, rollout UNIQUE, likeness, counts DEFAULT true);
            CREATE INDEX by_run ON rows (run)
        """)
        self.close = self._db.close

    def add(self, rows: Iterable[tuple[str | None, ...]]) -> None:
        self._db.executemany("INSERT INTO rows (run, origin, rollout) VALUES (?, ?, ?)", rows)

    def discard(self, rollouts: Iterable[str]) -> None:
        self._db.executemany("UPDATE rows SET counts = false WHERE rollout = ?", zip(rollouts))

    def liken(self, likenesses: Iterable[tuple[str, str]]) -> None:
        self._db.executemany("UPDATE rows SET likeness = ? WHERE rollout = ?", likenesses)

    def count(self, run_id: str) -> int:
        return int(self._db.execute("SELECT count(*) FROM rows WHERE run = ?", [run_id]).fetchone()[0])

    def of(self, run_id: str) -> Iterator[Seen]:
        query = "SELECT origin, rollout, likeness, counts FROM rows WHERE run = ? ORDER BY rowid"
        return itertools.starmap(Seen, self._db.execute(query, [run_id]))


class Matching:
    """Adds to `renaming`. `conflicts` has a sentence for each of the source's runs that must be left out."""

    def __init__(
        self, source: Store, destination: Store, runs: Collection[str], until: int, renaming: Renaming
    ) -> None:
        self._source, self._destination, self._until, self._renaming = source, destination, until, renaming
        self._redacted = {event.blob for store in (source, destination) for event in store.all(ev.BlobRedacted)}
        self._shared: dict[str, _Shared] = {}
        # The source's rollouts that have finished in both, each with whether its group is compared too.
        self._finished: dict[str, bool] = {}
        self.conflicts: dict[str, str] = {}
        if destination.head():
            self._match_runs(runs)
            self._rename_derived_ids()
            for run_id, shared in self._shared.items():
                self._compare(run_id, shared)

    def settles(self, stored: StoredEvent) -> bool:
        """Whether this event of the source is compared by what it says, and so is not carried."""
        if stored.type == ev.RunStarted.type:
            return stored.run_id in self._shared
        if stored.type == ev.RolloutGrouped.type:
            return self._finished.get(str(stored.rollout_id), False)
        return stored.type in _TOLD and stored.rollout_id in self._finished

    def starts(self, runs: Collection[str]) -> list[ev.RunStarted]:
        """What the destination lacks of the starts of these runs."""
        needed = []
        for shared in (shared for run_id, shared in self._shared.items() if run_id in runs):
            parts = {start.part for start in identity.starts_of(self._destination, shared.found.run_id)}
            used = (start for start in shared.starts if shared.found.grows or shared.better or start.part in parts)
            needed += [event for start in used for event in identity.started(self._destination, start)]
        return needed

    def corrections(self, runs: Collection[str]) -> Iterator[tuple[ev.RolloutCorrected, list[ev.TurnRecorded]]]:
        """Each with the source's turns, which carry their texts."""
        for run_id, shared in self._shared.items():
            for rollout_id, held, given in self._pairs(run_id, shared.better if run_id in runs else []):
                if (compared := self._comparison(held, given)).verdict != "same":
                    correction = compared.correction()
                    own = events_by_rollout(self._source, [rollout_id] * bool(correction.turns), self._until)
                    yield correction, turns_in(self._source, own[rollout_id])

    def _match_runs(self, runs: Collection[str]) -> None:
        source, here = self._source, {run.run_id for run in self._destination.all(ev.RunStarted)}
        every = (*source.all(ev.RunStarted), *self._destination.all(ev.RunStarted))
        # Both have the very events of a run that was only ever recorded.
        recorded = here - {run.run_id for run in every if run.source == "imported"}
        rows, taken = self._rows(set(runs) - recorded), set[str]()
        voided = {event.run_id for event in source.all(ev.RunVoided)}
        # Two runs that the source keeps apart never grow into one. The one with the best claim goes first.
        for run_id in sorted(set(runs) - recorded, key=lambda r: (r not in here, r in voided, -rows.count(r), r)):
            starts = identity.starts_of(source, run_id)
            recogniser = Recogniser(self._destination, starts, partial(rows.of, run_id))
            try:
                found = self._find(recogniser, run_id, rows.of(run_id), taken)
            except Unsettled as error:
                self.conflicts[run_id] = f"{error.problem}. If they are one run, void all but one of them."
                continue
            if run_id in voided and found.run_id in taken:
                found = recogniser.named(run_id)
            taken.add(found.run_id)
            self._renaming.add(run_id, found.run_id)
            both = self._rename_rollouts(recogniser, run_id, rows.of(run_id))
            if found.run_id in here:
                renamed = [start.model_copy(update={"run_id": found.run_id}) for start in starts]
                self._shared[run_id] = _Shared(found, renamed, both)
        rows.close()

    def _find(self, recogniser: Recogniser, run_id: str, rows: Iterable[Seen], taken: set[str]) -> Found:
        # Only an id that an import derived says nothing by itself.
        derived = re.fullmatch("[0-9a-f]{32}", run_id) and any(row.origin != row.rollout_id for row in rows)
        if derived and not identity.is_live(self._destination, run_id):
            return recogniser.find(f"Run {run_id} there", given_id=run_id, taken=taken)
        return recogniser.named(run_id)

    def _rows(self, runs: set[str]) -> _Rows:
        """The source's rollouts. One with no origin has its id for one."""
        source, until, rows = self._source, self._until, _Rows()
        corrected = {s.rollout_id: s.lookup for s in source.read(until=until, kind=ev.RolloutCorrected)}
        rows.add(
            (stored.run_id, corrected.get(stored.rollout_id) or stored.lookup or stored.rollout_id, stored.rollout_id)
            for stored in source.read(until=until, kind=ev.RolloutStarted)
            if stored.run_id in runs
        )
        some_are_keyed = identity.has_keyed(source) or identity.has_keyed(self._destination)
        for run_id in runs:
            rows.discard(identity.discarded_in(source, run_id) if corrected else ())
            if some_are_keyed:
                ids = [str(row.rollout_id) for row in rows.of(run_id)]
                rows.liken(zip(identity.likenesses_in(source, ids), ids, strict=True))
        return rows

    def _rename_rollouts(self, recogniser: Recogniser, run_id: str, rows: Iterable[Seen]) -> list[str]:
        """Returns those that the destination has."""
        both, ours = [], self._renaming.of(run_id)
        for page in identity.pages(rows):
            held = recogniser.ids_in(ours, page)
            for origin, rollout_id in ((row.origin, str(row.rollout_id)) for row in page):
                fresh = rollout_id if ours == run_id else identity.rollout_id_of(ours, origin)
                self._renaming.add(rollout_id, held.get(origin, fresh))
                both += [rollout_id] * (origin in held)
        return both

    def _rename_derived_ids(self) -> None:
        if not (renaming := self._renaming):
            return
        read = partial(self._source.all, until=self._until)
        retold = (submission for event in read(ev.RolloutCorrected) for submission in event.submissions)
        for each in (*read(ev.SubmissionExtracted), *retold):
            if each.rollout_id in renaming:
                renaming.add(each.submission_id, derive_id(renaming[each.rollout_id], each.turn))
        for rejection in read(ev.ImportLineRejected):
            renaming.add(rejection.id, renaming.event(rejection).id)

    def _compare(self, run_id: str, shared: _Shared) -> None:
        for rollout_id, held, given in self._pairs(run_id, self._not_identical(shared.rollouts)):
            self._finished[rollout_id] = bool(held.start.origin or given.start.origin)
            verdict = (compared := self._comparison(held, given)).verdict
            by_id_alone = rollout_id not in self._renaming and not identity.may_share_origin(held.start, given.start)
            # Of two readings by one release, that of the longer run is the later, and so is the one more corrected.
            lead = shared.found.grows - (not shared.found.whole) or given.revision - held.revision
            another = "code" in compared.differences or (by_id_alone and verdict != "same" and contradicts(held, given))
            if another or (verdict == "other" and not lead):
                differences = ", ".join(compared.differences)
                self.conflicts[run_id] = f"Rollout {rollout_id} differs in {differences}. Run {run_id} is left out."
                return
            if verdict == "better" or (verdict == "other" and lead > 0):
                shared.better.append(rollout_id)

    def _not_identical(self, rollouts: list[str]) -> list[str]:
        """Settles those whose events are the very same in both ledgers, which is quick, and returns the others."""
        others = []
        for page in identity.pages(rollouts):
            theirs, ours = (
                {(s.rollout_id, s.id, s.payload) for s in store.where("rollout_id", page) if s.type in _TOLD}
                for store in (self._source, self._destination)
            )
            differing = {rollout_id for rollout_id, _, _ in theirs ^ ours}
            self._finished |= {rollout_id: True for rollout_id in page if rollout_id not in differing}
            others += [rollout_id for rollout_id in page if rollout_id in differing]
        return others

    def _comparison(self, held: Reading, given: Reading) -> Comparison:
        renamed = given.changed(self._renaming.event)
        return Comparison(held, renamed, self._redacted, regroup=bool(held.start.origin or given.start.origin))

    def _pairs(self, run_id: str, rollouts: list[str]) -> Iterator[tuple[str, Reading, Reading]]:
        """The destination's reading and the source's, of each that has finished in both."""
        of = self._renaming.of
        live_here, live_there = identity.is_live(self._destination, of(run_id)), identity.is_live(self._source, run_id)
        for page in identity.pages(rollouts):
            ours = readings_in(self._destination, list(map(of, page)), live=live_here)
            for rollout_id, given in readings_in(self._source, page, live=live_there, until=self._until).items():
                if held := ours.get(of(rollout_id)):
                    yield rollout_id, held, given
