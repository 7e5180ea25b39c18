"""A rollout's messages with their text, however they are stored."""

from collections.abc import Iterable

from ledger.events import Blob, Event, Message, TurnRecorded
from ledger.events.encoding import blobs_in
from ledger.store.store import Store


def turns_in(store: Store, events: Iterable[Event]) -> list[TurnRecorded]:
    """The turns in one rollout's events, in order. Each blob carries its bytes, unless it was redacted."""
    turns = sorted((event for event in events if isinstance(event, TurnRecorded)), key=lambda turn: turn.first_seq)
    found = store.contents({blob.hash for turn in turns for blob in blobs_in(turn)})

    def filled(message: Message) -> Message:
        named = {name: Blob(blob.hash, found[blob.hash]) for name, blob in message if type(blob) is Blob}
        return message.model_copy(update=named)

    return [turn.model_copy(update={"messages": tuple(map(filled, turn.messages))}) for turn in turns]


def messages_in(store: Store, events: Iterable[Event]) -> list[Message]:
    return [message for turn in turns_in(store, events) for message in turn.messages]
