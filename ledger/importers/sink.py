"""Where an importer's events go: only what is new is appended, and counted."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ledger import events as ev
from ledger.importers.lines import Line
from ledger.store import Store
from ledger.transcripts.secrets import scrub_text

log = logging.getLogger("ledger")
_MOST_WARNINGS = 10


@dataclass(frozen=True)
class ImportSummary:
    path: str
    run_id: str
    model: str | None
    rollouts: int
    new_rollouts: int
    new_events: int
    rejected: int


class Sink:
    def __init__(self, store: Store, path: Path) -> None:
        self.store, self.path = store, path
        self.rollouts: Counter[str] = Counter()
        self.models: dict[str, str | None] = {}
        self.new: Counter[tuple[str, str]] = Counter()
        self.rejected: Counter[str] = Counter()

    def append(self, events: Iterable[ev.Event]) -> None:
        by_id = {event.id: event for event in events}
        held = self.store.with_ids(by_id)
        if fresh := [event for id_, event in by_id.items() if id_ not in held]:
            self.store.append(fresh, keep_first=True)
            self.new.update((event.__dict__["run_id"], event.type) for event in fresh)

    def reject(self, run_id: str, file: Path, name: str, line: Line, reason: str) -> ev.ImportLineRejected:
        self.rejected[run_id] += 1
        if self.rejected[run_id] <= _MOST_WARNINGS:
            log.warning("%s: left out line %d, because %s.", file, line.number, reason)
        elif self.rejected[run_id] == _MOST_WARNINGS + 1:
            log.warning("%s has more lines that cannot be read. The view rejected_lines has them all.", file)
        content = ev.Blob.of(scrub_text(line.text))
        return ev.ImportLineRejected(run_id=run_id, file=name, where=str(line.number), content=content, reason=reason)

    def summaries(self) -> list[ImportSummary]:
        return [
            ImportSummary(
                str(self.path),
                run_id,
                self.models.get(run_id),
                rollouts,
                self.new[run_id, ev.RolloutStarted.type],
                sum(count for (run, _), count in self.new.items() if run == run_id),
                self.rejected[run_id],
            )
            for run_id, rollouts in self.rollouts.items()
        ]
