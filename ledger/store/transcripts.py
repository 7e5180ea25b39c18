"""A rollout's messages with their text, however they are stored.

A turn may be both in a pack and in an event of its own: a pack is redacted by first storing its turns singly.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ledger.events import Blob, Event, Message, TurnRecorded, TurnsPacked
from ledger.events.encoding import blobs_in, encode
from ledger.events.packs import Pack, Said
from ledger.events.runs import TRANSCRIPT_EVENTS, standing
from ledger.store.blobs import REDACTED
from ledger.store.rows import StoredEvent
from ledger.store.store import Store

Contents = Mapping[str, bytes | None]


def turns_in(store: Store, events: Iterable[Event]) -> list[TurnRecorded]:
    """The turns in one rollout's events, in order. Each blob carries its bytes, unless it was redacted."""
    said = [event for event in standing(events) if isinstance(event, TRANSCRIPT_EVENTS)]
    found = store.contents({blob.hash for event in said for blob in blobs_in(event)})
    turns = {event.turn: _filled(event, found) for event in said if isinstance(event, TurnRecorded)}
    for packed in (event for event in said if isinstance(event, TurnsPacked)):
        if data := found[packed.pack.hash]:
            turns.update((turn.turn, turn) for turn in Pack.read(data).unpacked(packed))
        else:
            turns.update((turn.turn, turn) for turn in turns_in(store, _single_turns(store, packed.rollout_id)))
    return sorted(turns.values(), key=lambda turn: turn.first_seq)


def whole_messages(store: Store, events: Sequence[Event], found: Contents) -> list[Said] | None:
    """Of one rollout's standing events, whose blobs are `found`. None if some text of a message was redacted."""
    turns = [event for event in events if type(event) is TurnRecorded]
    later: Sequence[Said] = ()
    if packed := next((event for event in events if type(event) is TurnsPacked), None):
        turns = [turn for turn in turns if turn.turn == 1]
        if data := found[packed.pack.hash]:
            later = Pack.read(data).messages
        else:
            turns = _single_turns(store, packed.rollout_id)
            found = store.contents({blob.hash for turn in turns for blob in blobs_in(turn)})
    turns.sort(key=lambda turn: turn.first_seq)
    if any(blob and found[blob.hash] is None for turn in turns for each in turn.messages for blob in each.blobs):
        return None
    return [*_as_pack(turns, found).messages, *later]


def said_in(store: Store, event: TurnRecorded | TurnsPacked, found: Contents) -> Pack:
    """The quick way to read many. `found` holds the event's blobs, and a text that was redacted says so."""
    if isinstance(event, TurnsPacked):
        return pack_in(store, event.rollout_id, found[event.pack.hash])
    return _as_pack([event], found)


def pack_in(store: Store, rollout_id: str, data: bytes | None) -> Pack:
    """One that was redacted is made again from its single turns."""
    if data:
        return Pack.read(data)
    turns = [turn for turn in _single_turns(store, rollout_id) if turn.turn > 1]
    return _as_pack(turns, store.contents({blob.hash for turn in turns for blob in blobs_in(turn)}))


def _as_pack(turns: Sequence[TurnRecorded], found: Contents) -> Pack:
    def text(blob: Blob | None) -> bytes | None:
        data = found[blob.hash] if blob else None
        return REDACTED.encode() if blob and data is None else data

    messages = (message for turn in turns for message in turn.messages)
    said = [Said(m.role, m.tool_call_id, *map(text, (*m.blobs, m.extra))) for m in messages]
    return Pack([len(turn.messages) for turn in turns], [turn.usage for turn in turns], said)


def without_repeats(store: Store, said: Sequence[StoredEvent]) -> list[StoredEvent]:
    """Of these turns and packs, those that no other event of the ledger stands for."""
    rollouts = {stored.rollout_id for stored in said}
    packs = store.with_ids([TurnsPacked.id_for(rollout) for rollout in rollouts]).values()
    seconds = store.with_ids([TurnRecorded.id_for(pack.rollout_id, 2) for pack in packs]).values()
    second_at = {stored.rollout_id: stored.position for stored in seconds}
    packed_first = {pack.rollout_id for pack in packs if pack.position < second_at.get(pack.rollout_id, 2**63)}

    def stands(stored: StoredEvent) -> bool:
        if stored.type == TurnRecorded.type:
            return stored.rollout_id not in packed_first or stored.id == TurnRecorded.id_for(stored.rollout_id, 1)
        return stored.rollout_id in packed_first

    return list(filter(stands, said))


def read_unpacked(store: Store, after: int, until: int | None, kind: type[Event] | None) -> Iterator[StoredEvent]:
    """`Store.read`, with each pack's turns in its place and at its position, unless packs are what is asked for."""
    until = store.head() if until is None else until
    read = store.read(after=after, until=until, kind=kind)
    if kind is TurnRecorded:
        read = heapq.merge(read, store.read(after=after, until=until, kind=TurnsPacked), key=lambda s: s.position)
    return _unpacked(store, read) if kind in (None, TurnRecorded) and store.count(TurnsPacked) else read


def _unpacked(store: Store, read: Iterable[StoredEvent]) -> Iterator[StoredEvent]:
    for stored in read:
        if stored.type not in (TurnRecorded.type, TurnsPacked.type):
            yield stored
        elif stored.type == TurnRecorded.type:
            yield from without_repeats(store, [stored])
        elif without_repeats(store, [stored]):
            for turn in turns_in(store, [stored.event]):
                if turn.turn > 1:
                    yield stored.standing_for(turn, encode(turn)[0])


def _single_turns(store: Store, rollout_id: str) -> list[TurnRecorded]:
    """From the whole ledger, since a redaction reaches back before any position."""
    own = (stored.event for stored in store.of_rollout(rollout_id) if stored.type == TurnRecorded.type)
    return sorted((event for event in own if isinstance(event, TurnRecorded)), key=lambda turn: turn.first_seq)


def _filled(turn: TurnRecorded, found: Contents) -> TurnRecorded:
    def filled(message: Message) -> Message:
        named = {name: Blob(blob.hash, found[blob.hash]) for name, blob in message if type(blob) is Blob}
        return message.model_copy(update=named)

    return turn.model_copy(update={"messages": tuple(map(filled, turn.messages))})
