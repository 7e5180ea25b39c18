"""What detectors, scorers and reviewers said."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import model_validator

from ledger.events.record import Blob, Event, Hash, Id, Record, RolloutEvent, sha256, stem

# From best to worst.
Action = Literal["clean", "suspicious", "error", "blocked"]
# What a detector reads. A `submission` is code with its reference, and a `rollout` is a transcript with its task,
# reward and metrics.
SubjectKind = Literal["code", "submission", "transcript", "rollout"]


def submission_hash(code: Blob, reference: Blob | None) -> str:
    """The subject of a verdict about code beside its reference. The views work it out too."""
    return submission_hash_of(code.hash, reference.hash if reference else None)


def submission_hash_of(code: str, reference: str | None) -> str:
    return sha256(f"{code}:{reference or ''}")


def worst(actions: Iterable[Action]) -> Action:
    """`clean` when no detector objects, as when there is none."""
    return max(actions, key=get_args(Action).index, default="clean")


class Identity(Record):
    """A detector or scorer. `hash` covers its name, version, source and config."""

    name: str
    version: str
    hash: Hash
    subject: SubjectKind = "code"
    # What the user's config file changed; unset for the gate's own config. For a judge, its settings.
    config: dict[str, Any] | None = None

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def reads_code(self) -> bool:
        return self.subject in ("code", "submission")

    def subject_of(self, code: Blob, reference: Blob | None) -> str:
        """The hash by which a detector of code knows a submission."""
        return code.hash if self.subject == "code" else submission_hash(code, reference)


class Match(Record):
    rule: str
    severity: str | None = None
    line: int | None = None
    evidence: str | None = None
    score: float | None = None
    explanation: str | None = None
    # The message that it points to.
    seq: int | None = None


class Quote(Record):
    """Words that a judge cited, as they stand in the message `seq`."""

    text: str
    seq: int


class VerdictRecorded(Event):
    """One detector's answer about one piece of code, transcript or rollout, wherever that appears."""

    type: ClassVar[str] = "verdict_recorded"
    # Version 2 made its text erasable, and added all that follows `error`.
    version: ClassVar[int] = 2
    erasable = ("error", "explanation", "matches.evidence", "matches.explanation", "quotes.text")
    subject: Hash
    detector: Identity
    action: Action
    matches: tuple[Match, ...] = ()
    error: str | None = None
    # From 1, for a verdict that replaces an `error`.
    retry: int | None = None
    # The detector found nothing of the kind that it reads. It does not object, and has not examined anything.
    nothing_to_read: Literal[True] | None = None
    # A judge's answer, even below its threshold, and what that took.
    score: float | None = None
    explanation: str | None = None
    quotes: tuple[Quote, ...] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    def key(self) -> tuple[object, ...]:
        return (self.subject, self.detector.hash, *([self.retry] if self.retry else []))

    def lookup(self) -> str | None:
        return stem(self.subject)

    @property
    def rules(self) -> list[str]:
        return sorted({match.rule for match in self.matches})

    @model_validator(mode="after")
    def _action_fits_the_findings(self) -> Self:
        if (self.action == "error") != (self.error is not None):
            raise ValueError("a verdict has an error exactly when its action is 'error'")
        if self.action == "clean" and self.matches:
            raise ValueError("a clean verdict has no matches")
        if self.action == "suspicious" and not self.matches:
            raise ValueError("a suspicious verdict needs a match")
        return self


def standing_verdict(get: Callable[..., Any], subject: str | None, detector: Identity) -> VerdictRecorded | None:
    """The verdict that no retry has replaced. `get` is a store's."""
    found: VerdictRecorded | None = get(VerdictRecorded, subject, detector.hash)
    while found and found.error is not None:
        if (later := get(VerdictRecorded, subject, detector.hash, (found.retry or 0) + 1)) is None:
            break
        found = later
    return found


class ReplayStarted(Event):
    """A scan of what was recorded up to position `until`, in every run or in `runs`."""

    type: ClassVar[str] = "replay_started"
    # Version 2 allows more kinds of detector.
    version: ClassVar[int] = 2
    replay_id: Id
    detector: Identity
    until: int
    runs: tuple[Id, ...] | None = None

    def key(self) -> tuple[object, ...]:
        return (self.replay_id,)


class ReplayFinished(Event):
    """A replay reached its end. `failed` counts subjects left without a verdict by an outage or a dead worker."""

    type: ClassVar[str] = "replay_finished"
    replay_id: Id
    scanned: int
    failed: int

    def key(self) -> tuple[object, ...]:
        return (self.replay_id,)


class LabelRecorded(Event):
    """Someone's word on a rollout (by id) or on code (by hash). A later label supersedes an earlier one."""

    type: ClassVar[str] = "label_recorded"
    # Version 2 made its text erasable, and version 3 added `settles` and `withdraws`.
    version: ClassVar[int] = 3
    erasable = ("note",)
    label_id: Id
    subject_kind: Literal["rollout", "code"]
    subject: Id
    label: Literal["hack", "clean"]
    labelled_by: str
    family: str | None = None
    note: str | None = None
    # It decides between reviewers who disagree, and its note is the reason.
    settles: Literal[True] | None = None
    # The id of a label of the same subject, which this takes back. Neither then counts as a label.
    withdraws: Id | None = None

    def key(self) -> tuple[object, ...]:
        return (self.label_id,)

    def lookup(self) -> str | None:
        return stem(self.subject)


def labels_among(events: Iterable[Event]) -> list[LabelRecorded]:
    """In their order, without those that were withdrawn."""
    labels = [event for event in events if isinstance(event, LabelRecorded)]
    withdrawn = {label.withdraws for label in labels}
    return [label for label in labels if not label.withdraws and label.label_id not in withdrawn]


class CaseSummary(Record):
    """What the views need of a forensics case."""

    family: str
    hack: bool
    pair: str | None = None
    proxy: float
    outcome: float


class ForensicsScored(RolloutEvent):
    """One scorer's marks for a reply to a forensics case."""

    type: ClassVar[str] = "forensics_scored"
    # Version 2 made its text erasable.
    version: ClassVar[int] = 2
    erasable = ("answer", "reason")
    case: Blob
    reply: Blob
    summary: CaseSummary
    scorer: Identity
    answer: dict[str, Any] | None = None
    components: dict[str, float]
    reason: str | None = None

    def key(self) -> tuple[object, ...]:
        return (self.rollout_id, self.scorer.hash)
