"""What a detector is given, read from the ledger: code, code with its reference, a transcript or a whole rollout."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ledger.events import Blob, Event, Identity, Message, RolloutFinished, SubmissionExtracted, TurnRecorded
from ledger.events.encoding import blobs_in
from ledger.events.packs import Said
from ledger.events.record import to_bytes, to_text
from ledger.events.runs import standing, transcript_of
from ledger.events.subjects import ends_of, rollout_hash
from ledger.parallel import batches_of
from ledger.store import Store
from ledger.store.transcripts import Contents, whole_messages

_AT_A_TIME, _TURNS_AT_A_TIME = 128, 256
# The events that say what a rollout holds, each with about how many turns' text it has.
_READ = {"turn_recorded": 1, "turns_packed": 32, "rollout_started": 0, "rollout_finished": 0, "rollout_corrected": 0}


class Subject(NamedTuple):
    hash: str
    # One of the rollouts that hold it.
    rollout_id: str
    # For a detector of code, the hashes of the code and of the reference that it is given.
    about: str | None = None
    beside: str | None = None
    # How many errors it has had.
    errors: int = 0


def subjects_in(events: Iterable[Event], identity: Identity) -> list[Subject]:
    """The distinct ones in all the events of some rollouts."""
    found, rollouts = [], defaultdict(list)
    for event in events:
        rollouts[getattr(event, "rollout_id", "")].append(event)
        if identity.reads_code and isinstance(event, SubmissionExtracted) and event.code:
            beside = event.reference.hash if event.reference and identity.subject == "submission" else None
            subject = identity.subject_of(event.code, event.reference)
            found.append(Subject(subject, event.rollout_id, event.code.hash, beside))
    for rollout_id, own in () if identity.reads_code else rollouts.items():
        if transcript := transcript_of(own):
            whole = rollout_hash(transcript, *ends_of(own)) if identity.subject == "rollout" else transcript
            found.append(Subject(whole, rollout_id))
    return list({subject.hash: subject for subject in found}.values())


def contents_of(
    store: Store, identity: Identity, subjects: Iterable[Subject], until: int
) -> Iterator[tuple[Subject, Any]]:
    """As they were at a position, a few at a time. None for one with a redacted text: the rest would pass for clean."""
    remaining = iter(subjects)
    while batch := list(itertools.islice(remaining, _AT_A_TIME)):
        yield from (_of_code if identity.reads_code else _of_rollouts)(store, identity, batch, until)


def _of_code(store: Store, identity: Identity, batch: list[Subject], _: int) -> Iterator[tuple[Subject, Any]]:
    found = store.contents({name for subject in batch for name in (subject.about, subject.beside) if name})
    for subject in batch:
        code, reference = (Blob(name, found[name]) if name else None for name in (subject.about, subject.beside))
        assert code
        erased = code.data is None or (reference and reference.data is None)
        yield subject, None if erased else code_content(store, identity, code, reference)


def _of_rollouts(store: Store, identity: Identity, batch: list[Subject], until: int) -> Iterator[tuple[Subject, Any]]:
    rollouts = defaultdict(list)
    for stored in store.where("rollout_id", [subject.rollout_id for subject in batch], until=until):
        if stored.type in _READ:
            rollouts[stored.rollout_id].append(stored.event)
    each = ((subject, standing(rollouts[subject.rollout_id])) for subject in batch)
    for some in batches_of(each, lambda own: sum(_READ.get(event.type, 0) for event in own[1]), _TURNS_AT_A_TIME):
        named = (blobs_in(event) for _, events in some for event in events if type(event) is not RolloutFinished)
        found = store.contents({blob.hash for blobs in named for blob in blobs})
        for subject, events in some:
            yield subject, _of_rollout(store, identity, events, found)


def code_content(store: Store, identity: Identity, code: Blob, reference: Blob | None) -> Any:
    text = _text(store, code)
    return text if identity.subject == "code" else [text, reference and _text(store, reference)]


def _text(store: Store, blob: Blob) -> str:
    # A live one brings its own text, of which the ledger's copy may have been redacted.
    return store.text(blob) if blob.data is None else to_text(blob.data)


def _of_rollout(store: Store, identity: Identity, events: Sequence[Event], found: Contents) -> Any:
    if (messages := whole_messages(store, events, found)) is None:
        return None
    said = list(map(_as_dict, messages))
    if identity.subject == "transcript":
        return said
    blob, end = ends_of(events)
    data = found[blob.hash] if blob else b"{}"
    if data is None:
        return None
    task = json.loads(to_text(data))
    # As in the view `rollout_details`: a v1 task need not keep its own fields under `info`.
    own = {name: value for name, value in task.items() if name not in ("answer", "idx", "task")}
    ended = {name: getattr(end, name, None) for name in ("reward", "metrics", "truncated")}
    given = {"messages": said, "prompt_length": _prompt_length(events)}
    return {**given, "answer": task.get("answer"), "info": task.get("info", own), **ended}


def _prompt_length(events: Sequence[Event]) -> int:
    first = next((event.messages for event in events if isinstance(event, TurnRecorded) and not event.first_seq), ())
    return len(first) - (first[-1].role == "assistant") if first else 0


def transcript_content(store: Store, messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Of messages that may lack their texts."""

    def said(message: Message) -> Said:
        content, reasoning, calls = (to_bytes(_text(store, blob)) if blob else None for blob in message.blobs[:3])
        return Said(message.role, message.tool_call_id, content, reasoning, calls, None, None)

    return [_as_dict(said(message)) for message in messages]


def _as_dict(said: Said) -> dict[str, Any]:
    """With all five keys. `content` is always a string, and `tool_calls` a list."""
    return {
        "role": said.role,
        "content": to_text(said.content or b""),
        "reasoning": None if said.reasoning is None else to_text(said.reasoning),
        "tool_calls": json.loads(to_text(said.tool_calls)) if said.tool_calls else [],
        "tool_call_id": said.tool_call_id,
    }
