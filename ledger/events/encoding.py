"""Events to canonical JSON and back.

pydantic's own serialiser is not used: it writes NaN as null, and refuses lone surrogates.

The limits are a payload of 16 MiB, a blob of 256 MiB, nesting 64 deep and an integer of 4,300 digits. An event beyond
them is refused before anything is written. An id is 1 to 200 printable ASCII characters with no space.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from ledger.errors import InputError, LedgerError, unknown_event
from ledger.events import executions, judgments, payments, runs, scores, training, upkeep, verdicts
from ledger.events.erasable import TEXTS, Fetch, restore_texts, take_texts
from ledger.events.record import Blob, Event, Record, describe_invalid

EVENT_TYPES: dict[tuple[str, int], type[Event]] = {
    (kind.type, kind.version): kind
    for kind in (
        runs.RunStarted,
        runs.RunFinished,
        runs.RunVoided,
        training.RunLinked,
        training.StepFound,
        training.CheckpointsListed,
        runs.RolloutStarted,
        runs.RolloutFinished,
        runs.RolloutGrouped,
        runs.RolloutCorrected,
        runs.TurnRecorded,
        runs.TurnsPacked,
        executions.SubmissionExtracted,
        executions.ExecutionRecorded,
        executions.GpuReserved,
        executions.ProblemAudited,
        executions.BaselineRecorded,
        executions.PuzzleChecked,
        executions.RunnerChecked,
        verdicts.VerdictRecorded,
        verdicts.ReplayStarted,
        verdicts.ReplayFinished,
        verdicts.LabelRecorded,
        verdicts.ForensicsScored,
        scores.RolloutScored,
        payments.RolloutGuarded,
        judgments.JudgeAnswered,
        upkeep.ImportLineRejected,
        upkeep.RejectionRetired,
        upkeep.LedgerMerged,
        upkeep.BlobRedacted,
    )
}
_NEWEST = {kind.type: kind for kind in EVENT_TYPES.values()}
_CLASSES = set(EVENT_TYPES.values())
_COLUMNS = ("run_id", "rollout_id")
LARGEST_PAYLOAD = 16 * 2**20
LARGEST_BLOB = 256 * 2**20
DEEPEST = 64


def canonical_encoder(default: Callable[[Any], Any] | None) -> json.JSONEncoder:
    # A value that holds itself ends in a RecursionError.
    return json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False, default=default)


_PLAIN = canonical_encoder(None)


def canonical_json(value: Any, default: Callable[[Any], Any] | None = None) -> str:
    """Sorted keys, no spaces and only ASCII, so that NUL and surrogates reach any database as escapes."""
    return (canonical_encoder(default) if default else _PLAIN).encode(value)


def encode(event: Event) -> tuple[str, list[Blob]]:
    """The payload of an event, and the blobs that it names."""
    blobs: list[Blob] = []

    def plain(value: object) -> object:
        if type(value) is Blob:
            blobs.append(value)
            return value.hash
        if isinstance(value, Record):
            return {k: v for k, v in value.__dict__.items() if v is not None}
        raise TypeError(f"a {type(value).__name__} is not JSON")

    if type(event) not in _CLASSES:
        raise InputError(f"{type(event).__name__} is not one of the event types in ledger.events.")
    fields = {k: v for k, v in event.__dict__.items() if v is not None and k not in _COLUMNS}
    try:
        payload = canonical_json(fields, plain)
        if len(payload) > LARGEST_PAYLOAD:
            raise ValueError(f"its payload has {len(payload):,} bytes, and the limit is {LARGEST_PAYLOAD:,}")
        if len(payload) > 2 * DEEPEST and payload.count("[") + payload.count("{") > DEEPEST and _too_deep(fields):
            raise RecursionError
        if event.erasable and any(fields.get(name.partition(".")[0]) for name in event.erasable):
            stored = json.loads(payload)
            blobs += take_texts(stored, event.erasable)
            payload = canonical_json(stored)
        for blob in blobs:
            if blob.data and len(blob.data) > LARGEST_BLOB:
                raise ValueError(f"one of its texts has {len(blob.data):,} bytes, and the limit is {LARGEST_BLOB:,}")
    except RecursionError:
        raise InputError(f"Cannot store this {event.type} event: it is nested more than {DEEPEST} deep.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot store this {event.type} event: {str(error).partition('; use sys.')[0]}.") from None
    return payload, blobs


def blobs_in(record: Record) -> list[Blob]:
    found, fields = [], record.__dict__
    for name in records_with_blobs(type(record)):
        if type(value := fields[name]) is Blob:
            found.append(value)
        elif value is not None:
            for inner in value if type(value) is tuple else (value,):
                found += [inner] if type(inner) is Blob else blobs_in(inner)
    return found


@cache
def records_with_blobs(kind: type[Record]) -> dict[str, type[Record] | None]:
    """The fields that may hold blobs, each with the class of the inner records that do. None where it is the blob."""

    def holders(annotation: Any) -> list[type[Record] | None]:
        if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Record):
            return [annotation] if records_with_blobs(annotation) else []
        return [None] if annotation is Blob else [each for inner in get_args(annotation) for each in holders(inner)]

    return {name: each for name, field in kind.model_fields.items() for each in holders(field.annotation)}


def _too_deep(fields: dict[str, Any]) -> bool:
    level: list[Any] = [fields]
    for _ in range(DEEPEST):
        inner = (
            v.values() if isinstance(v, dict) else v.__dict__.values() if isinstance(v, Record) else v for v in level
        )
        level = [item for items in inner for item in items if isinstance(item, dict | list | tuple | Record)]
    return bool(level)


def event_class(type_: str, version: int) -> type[Event]:
    """A type's newest class reads its older versions too."""
    kind = _NEWEST.get(type_)
    if kind is None or version not in range(1, kind.version + 1):
        raise unknown_event(type_, version)
    return kind


def decode(
    type_: str, version: int, run_id: str | None, rollout_id: str | None, payload: str, fetch: Fetch | None = None
) -> Event:
    kind = event_class(type_, version)
    try:
        fields = json.loads(payload)
        if run_id:
            fields["run_id"] = run_id
        if rollout_id:
            fields["rollout_id"] = rollout_id
        if TEXTS in fields:
            restore_texts(fields, fetch)
        return kind.model_validate(fields if version == kind.version else kind.upgraded(version, fields))
    except ValidationError as error:
        raise LedgerError(f"its payload does not fit {type_}: {describe_invalid(error)}") from None
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise LedgerError(f"its payload is not a JSON object: {error}") from None
