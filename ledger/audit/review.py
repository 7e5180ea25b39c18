"""What to read and label next, and what the labels say so far."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ledger.analytics.connection import Analytics
from ledger.audit.estimate import Candidate, Estimate, estimate, next_sample
from ledger.audit.records import Record, Records, ask, queries_beside
from ledger.audit.reviewers import labels_of
from ledger.audit.sql import among
from ledger.audit.triage import Finding
from ledger.events import LabelRecorded
from ledger.store import Store

SQL = queries_beside(__file__)
# Whether a detector flags a rollout, and its label.
CASES = {
    "caught": (True, "hack"),
    "false_alarms": (True, "clean"),
    "missed": (False, "hack"),
    "passed": (False, "clean"),
}
# Each one's title, its reason, and the filters of `ledger.audit.selection` that give it.
QUEUES = {
    "reviewers": (
        "Reviewers disagree", "Their labels differ. The later one stands until someone settles it, with a reason.",
        {"label": "disputed"},
    ),
    "flagged": (
        "Flagged, with no label", "A label confirms each one, or clears it.",
        {"known": "flagged", "sort": "-advantage_then"},
    ),
    "disputed": (
        "Detectors disagree", "One detector flags each of these and another passes it, or the scorer pays it less.",
        {"where": among("review_queue"), "sort": "-advantage_then"},
    ),
    "winners": (
        "Unflagged winners", "They beat their group and nothing objects. A hack that the detectors miss would be here.",
        {"label": "none", "where": "hack IS NOT true AND advantage_then > 0", "sort": "-advantage_then"},
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Lead(Record):
    """A rollout to read."""

    rollout_id: str
    run_id: str
    model: str | None
    hack: bool | None
    exploits: tuple[str, ...]
    label: str | None
    advantage_then: float | None
    reward_then: float | None
    # None for one that is only among the best of its run.
    why: str | None
    # Of a hack with a positive advantage: the best of the clean rollouts that it beat.
    beat: str | None

    @property
    def kinds(self) -> set[tuple[str, str | None]]:
        """What a choice of hacks should have one of each of."""
        return {("run", self.run_id), ("model", self.model), *(("rule", name) for name in self.exploits)}


@dataclass(frozen=True)
class Agreement(Record):
    """A detector against the labels, by the keys of `CASES`."""

    detector: str
    detector_hash: str
    caught: int
    false_alarms: int
    missed: int
    passed: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Accuracy(Record):
    """A row of the view `detector_accuracy`."""

    detector: str
    rule: str
    truth: str
    precision: float | None
    recall: float | None
    true_positives: int
    false_positives: int
    false_negatives: int


@dataclass(frozen=True)
class Labelling(Record):
    """What one run's labels say."""

    estimate: Estimate
    labelled: int
    # On the labelled rollouts as they were chosen, by the keys of `CASES`.
    cases: Mapping[str, int]
    # The next rollout of its random sample.
    drawn: str | None


def to_read(views: Analytics) -> Records[Lead]:
    return ask(views, Lead, SQL["to_read"].replace("LEADS", SQL["leads"]))


def chosen(views: Analytics, rollouts: Sequence[str]) -> Records[Lead]:
    return ask(views, Lead, SQL["chosen"].replace("LEADS", SQL["leads"]), rollouts=list(rollouts))


def with_examples(views: Analytics, leads: Records[Lead], examples: Sequence[str]) -> Callable[[], Iterator[Lead]]:
    """What goes through the leads and these rollouts, without holding them all."""
    shown = {each.rollout_id: replace(each, why="example") for each in chosen(views, examples)} if examples else {}

    def every() -> Iterator[Lead]:
        left = dict(shown)
        for lead in leads:
            example = left.pop(lead.rollout_id, None)
            yield example if example and not lead.why else lead
        yield from left.values()

    return every


def by_need(every: Callable[[], Iterator[Lead]], examples: Sequence[str], most: int) -> list[str]:
    """The `most` that need reading.

    First come a hack of each rule, model and run, and the `examples`. The other hacks follow in turns, each after the
    rollout that it beat.
    """
    seen = Counter[tuple[str, str | None]]()

    def in_turn(lead: Lead) -> tuple[int, Lead]:
        turn = min(seen[kind] for kind in lead.kinds)
        seen.update(lead.kinds)
        return turn, lead

    turns = heapq.nsmallest(most, (in_turn(lead) for lead in every() if lead.hack), key=lambda pair: pair[0])
    firsts = [lead.rollout_id for turn, lead in turns if not turn]
    paired = [name for _, lead in turns for name in (lead.beat, lead.rollout_id) if name]
    others = (lead.rollout_id for lead in itertools.islice(every(), most))
    return list(dict.fromkeys([*firsts, *examples, *paired, *others]))[:most]


def page_of_hacks(size: int) -> str:
    """A query that a reader pages through by raising its offset."""
    return f"{SQL['hacks']} LIMIT {size} OFFSET 0"


def findings_on(views: Analytics, rollouts: Sequence[str]) -> Records[Finding]:
    return ask(views, Finding, SQL["findings"], rollouts=list(rollouts))


def agreement(views: Analytics, run: str | None = None) -> Records[Agreement]:
    return ask(views, Agreement, SQL["agreement"], run=run)


def accuracy(views: Analytics) -> Records[Accuracy]:
    return ask(views, Accuracy, SQL["accuracy"])


def families(views: Analytics) -> list[str]:
    return [row["family"] for row in views.rows(SQL["families"])]


def labelling(store: Store, candidates: Sequence[Candidate], after: int, until: int | None) -> Labelling | None:
    """With the labels given after the candidates were listed, so that it is never behind the person who gives them."""
    later = (stored.event for stored in store.read(after=after, until=until, kind=LabelRecorded))
    changed = {e.subject for e in later if isinstance(e, LabelRecorded) and e.subject_kind == "rollout"}
    newer = {
        name: next((label.label == "hack" for label in labels_of(store, name, until=until)), None) for name in changed
    }
    now = [replace(each, hack=newer[each.rollout_id]) if each.rollout_id in newer else each for each in candidates]
    if not now:
        return None
    seen = Counter((each.stratum, each.hack) for each in now if each.hack is not None)
    cases = {name: seen["flagged" if flags else "passed", label == "hack"] for name, (flags, label) in CASES.items()}
    return Labelling(estimate(now), seen.total(), cases, next((each.rollout_id for each in next_sample(now, 1)), None))
