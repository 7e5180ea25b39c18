"""Typed, versioned events and the reward policy. No I/O."""

from ledger.events.executions import (
    BaselineRecorded,
    ExecutionRecorded,
    Finding,
    ProblemAudited,
    PuzzleChecked,
    SubmissionExtracted,
    Timing,
)
from ledger.events.policy import Policy
from ledger.events.record import Blob, Event
from ledger.events.runs import (
    Message,
    RolloutFinished,
    RolloutGrouped,
    RolloutStarted,
    RunFinished,
    RunStarted,
    RunVoided,
    TurnRecorded,
    Usage,
)
from ledger.events.training import Checkpoint, CheckpointsListed, RunLinked, StepFound
from ledger.events.upkeep import BlobRedacted, ImportLineRejected
from ledger.events.verdicts import (
    CaseSummary,
    ForensicsScored,
    Identity,
    LabelRecorded,
    Match,
    ReplayFinished,
    ReplayStarted,
    VerdictRecorded,
)

__all__ = [
    "BaselineRecorded",
    "Blob",
    "BlobRedacted",
    "CaseSummary",
    "Checkpoint",
    "CheckpointsListed",
    "Event",
    "ExecutionRecorded",
    "Finding",
    "ForensicsScored",
    "Identity",
    "ImportLineRejected",
    "LabelRecorded",
    "Match",
    "Message",
    "Policy",
    "ProblemAudited",
    "PuzzleChecked",
    "ReplayFinished",
    "ReplayStarted",
    "RolloutFinished",
    "RolloutGrouped",
    "RolloutStarted",
    "RunFinished",
    "RunLinked",
    "RunStarted",
    "RunVoided",
    "StepFound",
    "SubmissionExtracted",
    "Timing",
    "TurnRecorded",
    "Usage",
    "VerdictRecorded",
]
