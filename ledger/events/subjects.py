"""The hashes by which verdicts know what is in a rollout."""

from collections.abc import Sequence

from ledger.events.executions import SubmissionExtracted
from ledger.events.record import Blob, Event, sha256
from ledger.events.runs import RolloutFinished, RolloutStarted, standing, transcript_of
from ledger.events.verdicts import submission_hash


def rollout_hash(transcript: str, task: Blob | None, end: RolloutFinished | None) -> str:
    """Of all that a detector of whole rollouts can see. Stored verdicts depend on it, so it never changes."""
    ended = (end.reward, end.metrics, end.truncated) if end else (None, None, None)
    return rollout_hash_of(transcript, task.hash if task else None, *ended)


def rollout_hash_of(
    transcript: str, task: str | None, reward: float | None, metrics: dict[str, float] | None, truncated: bool | None
) -> str:
    return sha256(f"{transcript}:{task or ''}:{(reward, sorted((metrics or {}).items()), truncated)!a}")


def ends_of(events: Sequence[Event]) -> tuple[Blob | None, RolloutFinished | None]:
    """One rollout's task, and how it ended."""
    events = standing(events)
    task = next((event.task for event in events if isinstance(event, RolloutStarted)), None)
    return task, next((event for event in events if isinstance(event, RolloutFinished)), None)


def subjects_of(events: Sequence[Event]) -> set[str]:
    """Every subject in one rollout's events, of any kind."""
    found = set()
    for event in standing(events):
        if isinstance(event, SubmissionExtracted) and event.code:
            found |= {event.code.hash, submission_hash(event.code, event.reference)}
    if transcript := transcript_of(events):
        found |= {transcript, rollout_hash(transcript, *ends_of(events))}
    return found
