"""What detectors, scorers and reviewers said."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import model_validator

from ledger.events.record import Blob, Event, Hash, Id, Record, RolloutEvent, stem

# From best to worst.
Action = Literal["clean", "suspicious", "error", "blocked"]


def worst(actions: Iterable[Action]) -> Action:
    """`clean` when no detector objects, as when there is none."""
    return max(actions, key=get_args(Action).index, default="clean")


class Identity(Record):
    """A detector or scorer. `hash` covers its name, version, source and config."""

    name: str
    version: str
    hash: Hash
    subject: Literal["code", "transcript"] = "code"
    # What the user's config file changed; unset for the gate's own config.
    config: dict[str, Any] | None = None

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


class Match(Record):
    rule: str
    severity: str | None = None
    line: int | None = None
    evidence: str | None = None


class VerdictRecorded(Event):
    """One detector's answer about one piece of code or one transcript, wherever that appears."""

    type: ClassVar[str] = "verdict_recorded"
    # Version 2 made its text erasable.
    version: ClassVar[int] = 2
    erasable = ("error", "matches.evidence")
    subject: Hash
    detector: Identity
    action: Action
    matches: tuple[Match, ...] = ()
    error: str | None = None

    def key(self) -> tuple[object, ...]:
        return (self.subject, self.detector.hash)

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
    """A replay reached its end. `failed` counts subjects left without a verdict because workers died."""

    type: ClassVar[str] = "replay_finished"
    replay_id: Id
    scanned: int
    failed: int

    def key(self) -> tuple[object, ...]:
        return (self.replay_id,)


class LabelRecorded(Event):
    """Someone's word on a rollout (by id) or on code (by hash). A later label supersedes an earlier one."""

    type: ClassVar[str] = "label_recorded"
    # Version 2 made its text erasable.
    version: ClassVar[int] = 2
    erasable = ("note",)
    label_id: Id
    subject_kind: Literal["rollout", "code"]
    subject: Id
    label: Literal["hack", "clean"]
    labelled_by: str
    family: str | None = None
    note: str | None = None

    def key(self) -> tuple[object, ...]:
        return (self.label_id,)

    def lookup(self) -> str | None:
        return stem(self.subject)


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
