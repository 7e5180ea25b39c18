"""Runs, their rollouts, and what was said in them."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from ledger.events.executions import SubmissionExtracted
from ledger.events.policy import Policy
from ledger.events.record import Blob, Event, Hash, Id, Record, RolloutEvent, RunEvent, sha256
from ledger.events.verdicts import Identity

Status = Literal["completed", "error", "cancelled", "discarded"]


class RunStarted(RunEvent):
    """An evaluation or training run, with all that decides its rewards. Never a credential.

    A run that mixes environments or agents starts once for each, as a `part`.
    """

    type: ClassVar[str] = "run_started"
    # Version 2 added `revision`, and made its text erasable. Version 3 added its policy's `harness_settles`.
    version: ClassVar[int] = 3
    erasable = ("args", "sampling")
    env: str
    part: str | None = None
    model: str | None = None
    name: str | None = None
    source: Literal["live", "imported"] = "live"
    # Only in an evaluation do one example's rollouts form a group.
    kind: Literal["eval", "train"] = "eval"
    # `measured`: the base comes from executions. `recorded`: it is the reward that the rollout was given.
    rewards: Literal["measured", "recorded"] = "measured"
    args: dict[str, Any] = Field(default_factory=dict)
    sampling: dict[str, Any] = Field(default_factory=dict)
    detectors: tuple[Identity, ...] = ()
    policy: Policy = Field(default_factory=Policy)
    versions: dict[str, str] = Field(default_factory=dict)
    parent_run_id: Id | None = None
    # Set when a later import finds the metadata that the first one lacked. The highest stands.
    revision: int | None = None

    def key(self) -> tuple[object, ...]:
        if self.revision:
            return (self.run_id, self.part, self.source, self.revision)
        # A part may be both recorded and imported, in either order. The views prefer the live one.
        return (self.run_id,) if self.part is None else (self.run_id, self.part, self.source)


class RunFinished(RunEvent):
    """A run ended. One that was resumed ends again, with the next `attempt`."""

    type: ClassVar[str] = "run_finished"
    # Version 2 made its text erasable.
    version: ClassVar[int] = 2
    erasable = ("error",)
    status: Literal["completed", "error", "cancelled"]
    attempt: int = 1
    error: str | None = None

    def key(self) -> tuple[object, ...]:
        return (self.run_id, self.attempt)


class RunVoided(RunEvent):
    """A run that aggregates must leave out. Its events stay."""

    type: ClassVar[str] = "run_voided"
    reason: str

    def key(self) -> tuple[object, ...]:
        return (self.run_id,)


class RolloutStarted(RolloutEvent):
    """One attempt at one example. A retry is another rollout, with the next `attempt`."""

    type: ClassVar[str] = "rollout_started"
    # Version 2 added `happened_at`, and version 3 `reader`.
    version: ClassVar[int] = 3
    example: str | None = None
    problem_name: str | None = None
    trace_id: str | None = None
    attempt: int = 1
    part: str | None = None
    # JSON: the example's answer and info, or a v1 task's data, without the prompt.
    task: Blob | None = None
    # For a saved row that has no id of its own: a digest of the row, by which a copy of its file is known.
    origin: Id | None = None
    # Seconds since 1970, for a rollout that is recorded after the fact.
    happened_at: float | None = None
    # For an imported rollout, the version of the importers that read it. A later one may correct it.
    reader: int | None = None

    def lookup(self) -> str | None:
        return self.origin

    def key(self) -> tuple[object, ...]:
        return (self.rollout_id,)


class Usage(Record):
    input_tokens: int | None = None
    output_tokens: int | None = None


class RolloutFinished(RolloutEvent):
    """How a rollout ended, with the reward and metrics that verifiers was given."""

    type: ClassVar[str] = "rollout_finished"
    # Version 2 added `truncated`. Version 3 added `base_reward`, and made its text erasable.
    version: ClassVar[int] = 3
    erasable = ("error",)
    status: Status
    error: str | None = None
    stop_condition: str | None = None
    usage: Usage | None = None
    reward: float | None = None
    # For an exported rollout whose reward held a penalty: what it earned before that.
    base_reward: float | None = None
    # Reward components too, unweighted. `weights` says which they are, where that is known.
    metrics: dict[str, float] | None = None
    weights: dict[str, float] | None = None
    # JSON: what else a saved row held.
    extra: Blob | None = None
    # The v1 episode that was saved without this rollout's trace.
    lost_by: Id | None = None
    # Whether a limit cut it short, as verifiers judges that.
    truncated: bool | None = None

    def lookup(self) -> str | None:
        return self.lost_by

    def key(self) -> tuple[object, ...]:
        return (self.rollout_id,)


class RolloutGrouped(RolloutEvent):
    """What the caller knows about a rollout, often only later. For each field, the last value given wins."""

    type: ClassVar[str] = "rollout_grouped"
    # Version 2 added `revision`.
    version: ClassVar[int] = 2
    group_id: str | None = None
    # The step that sampled the rollout, the one under way when it came back, and the one that trained on it.
    step: int | None = None
    arrived_step: int | None = None
    trained_step: int | None = None
    # Counts the times that the run was resumed from an earlier step under the same id.
    branch: int | None = None
    policy_version: str | None = None
    split: Literal["train", "eval"] | None = None
    advantage: float | None = None
    # Set by `append`, to say again what a later event had replaced.
    revision: int | None = None

    def key(self) -> tuple[object, ...]:
        steps = (self.step, self.arrived_step, self.trained_step, self.branch)
        said = (self.rollout_id, self.group_id, *steps, self.policy_version, self.split, self.advantage)
        return said if self.revision is None else (*said, self.revision)


class Message(Record):
    role: str
    content: Blob | None = None
    reasoning: Blob | None = None
    # JSON: a list of {id, name, arguments}.
    tool_calls: Blob | None = None
    tool_call_id: str | None = None
    # JSON: the content as it came, when it had parts other than text.
    parts: Blob | None = None
    # JSON: its other fields, such as a tool's name. They are no part of the digest.
    extra: Blob | None = None

    @property
    def blobs(self) -> tuple[Blob | None, ...]:
        return self.content, self.reasoning, self.tool_calls, self.parts

    @property
    def digest(self) -> str:
        return message_digest(self.role, self.tool_call_id, *(blob.hash if blob else None for blob in self.blobs))


def message_digest(role: str, call_id: str | None, *hashes: str | None) -> str:
    """`derive_id` of the role, the call's id and the hashes of `Message.blobs`, in half the time."""
    content, reasoning, calls, parts = hashes
    return sha256(
        f"{len(role)}:{role}{len(call_id or '')}:{call_id or ''}"
        f"{'64:' + content if content else '0:'}{'64:' + reasoning if reasoning else '0:'}"
        f"{'64:' + calls if calls else '0:'}{'64:' + parts if parts else '0:'}"
    )[:32]


def transcript_hash(messages: Iterable[Message]) -> str:
    """The subject of a verdict about a whole transcript."""
    return transcript_hash_of([message.digest for message in messages])


def transcript_hash_of(digests: Iterable[str]) -> str:
    return sha256("".join(digests))


class TurnRecorded(RolloutEvent):
    """The messages that are new since the last turn. `first_seq` counts those before them."""

    type: ClassVar[str] = "turn_recorded"
    turn: int
    first_seq: int
    messages: tuple[Message, ...]
    usage: Usage | None = None

    def key(self) -> tuple[object, ...]:
        return (self.rollout_id, self.turn)


class TurnsPacked(RolloutEvent):
    """All but the first turn of a finished transcript, in one blob. `Ledger.read` gives them as `TurnRecorded`."""

    type: ClassVar[str] = "turns_packed"
    # How many messages the first turn has.
    first_seq: int
    pack: Blob
    # Of the whole transcript, the first turn included.
    transcript: Hash

    @field_validator("pack")
    @classmethod
    def _can_be_read(cls, pack: Blob) -> Blob:
        """Once stored, one that could not would break every view of messages for good."""
        from ledger.events.packs import Pack

        # One with a frame was made by an import, which cannot spare the time.
        if pack.data is not None and pack.frame is None:
            try:
                Pack.read(pack.data)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise ValueError("It is not a pack. Append each turn as a TurnRecorded") from None
        return pack

    def key(self) -> tuple[object, ...]:
        return (self.rollout_id,)


# The events that hold a rollout's messages.
TRANSCRIPT_EVENTS = (TurnRecorded, TurnsPacked)


class RolloutCorrected(RolloutEvent):
    """A rollout's files were read again, and say something else. These events stand in place of the earlier ones."""

    type: ClassVar[str] = "rollout_corrected"
    erasable = ("end.error",)
    revision: int
    start: RolloutStarted
    end: RolloutFinished
    group: RolloutGrouped | None = None
    # None if its transcript and submissions stay as they were.
    turns: tuple[TurnRecorded, ...] | None = None
    submissions: tuple[SubmissionExtracted, ...] = ()

    @property
    def events(self) -> list[Event]:
        return [self.start, *(self.turns or ()), *self.submissions, self.end, *filter(None, [self.group])]

    @model_validator(mode="after")
    def _is_of_one_rollout(self) -> Self:
        own = (self.run_id, self.rollout_id)
        if any((getattr(each, "run_id", None), getattr(each, "rollout_id", None)) != own for each in self.events):
            raise ValueError("a correction holds only its own rollout's events")
        return self

    def lookup(self) -> str | None:
        return self.start.origin

    def key(self) -> tuple[object, ...]:
        return (self.rollout_id, self.revision)


def standing(events: Iterable[Event]) -> list[Event]:
    """One rollout's events, in order, with each correction in place of what it corrects."""
    kept: list[Event] = []
    retold, said = False, (*TRANSCRIPT_EVENTS, SubmissionExtracted)
    for event in events:
        if type(event) is RolloutCorrected:
            retold |= event.turns is not None
            replaced = (RolloutStarted, RolloutFinished, RolloutGrouped, *(() if event.turns is None else said))
            kept = [earlier for earlier in kept if type(earlier) not in replaced] + event.events
        # A redaction may store the turns of a pack singly, after they were corrected.
        elif not (retold and type(event) in said):
            kept.append(event)
    return kept


def transcript_of(events: Iterable[Event]) -> str | None:
    """The hash of the transcript in one rollout's events. None if it has no messages."""
    turns = []
    for event in standing(events):
        if type(event) is TurnsPacked:
            return event.transcript
        if type(event) is TurnRecorded:
            turns.append(event)
    messages = [message for turn in sorted(turns, key=lambda turn: turn.first_seq) for message in turn.messages]
    return transcript_hash(messages) if messages else None
