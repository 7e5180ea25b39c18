"""Drafted rows as events, once their ids are known. Nothing here reads the ledger, so other processes can do it."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ledger import events as ev
from ledger.importers.corrections import COPIED, READER
from ledger.importers.identity import KEYED, rollout_id_of
from ledger.importers.lines import MISSHAPEN, why_misshapen
from ledger.importers.sink import require_storable
from ledger.importers.tabular.columns import events_of, is_held_out, reward_in, step_in
from ledger.importers.tabular.drafts import Drafted, Part, drafted_in
from ledger.store.encoded import Encoded
from ledger.transcripts.secrets import scrub_event


@dataclass(frozen=True)
class Placed:
    """A row, and the rollout that it is. One that is `settled` is in the ledger, and is not compared with it."""

    row: Drafted
    origin: str
    run_id: str
    rollout_id: str
    settled: bool = False


@dataclass
class Tally:
    """What became of some rows."""

    rollouts: Counter[str] = field(default_factory=Counter)
    unknown_rewards: int = 0
    # The run, the step and the rollout, for each that was trained on.
    steps: list[tuple[str, int, str]] = field(default_factory=list)
    # Those that are no rollouts, each with its run.
    set_aside: list[tuple[str, Drafted]] = field(default_factory=list)


@dataclass(frozen=True)
class Builder:
    # The name of each part of the run, by what rows say of it, and that of the first.
    parts: Mapping[Part, str | None]
    first_part: str | None
    is_marked: bool
    saved_at: float | None

    def events(self, row: Drafted, run_id: str, rollout_id: str, origin: str) -> list[ev.Event]:
        assert row.draft and row.part
        # Rows of an older export may stand among those of a newer one.
        part = self.parts.get(row.exported if self.is_marked and row.exported else row.part, self.first_part)
        reader = COPIED if self.is_marked and "ledger_seal" in row.draft.row else READER
        ids = {"run_id": run_id, "rollout_id": rollout_id, "origin": origin, "part": part, "reader": reader}
        return require_storable(list(events_of(row.draft, ids, self.saved_at)), row.size)

    def build(self, rows: Iterable[Placed]) -> tuple[list[ev.Event], Tally]:
        events, tally = list[ev.Event](), Tally()
        for each in rows:
            if not (draft := each.row.draft):
                tally.set_aside.append((each.run_id, each.row))
                continue
            try:
                events += () if each.settled else self.events(each.row, each.run_id, each.rollout_id, each.origin)
            except MISSHAPEN as error:
                unread = each.row._replace(why=why_misshapen(error), unread=json.dumps(draft.row))
                tally.set_aside.append((each.run_id, unread))
                continue
            tally.rollouts[each.run_id] += 1
            if (step := step_in(draft.row)) is not None and not is_held_out(draft.row):
                tally.steps.append((each.run_id, step, each.rollout_id))
            reward = reward_in(draft.row)
            # A format that builds its own rows says itself why one has no reward.
            expected = not draft.row.get("error") and not each.origin.startswith(KEYED)
            tally.unknown_rewards += expected and (reward is None or not math.isfinite(reward))
        return events, tally

    def encode_new(self, run_id: str, rows: Sequence[tuple[str, bytes]]) -> tuple[Encoded, Tally]:
        """Rows that the run lacks, each as its origin and its pickled draft, made ready for the store."""
        placed = (Placed(drafted_in(saved), origin, run_id, rollout_id_of(run_id, origin)) for origin, saved in rows)
        events, tally = self.build(placed)
        encoded = Encoded(map(scrub_event, events))
        encoded.compress(set())
        return encoded, tally
