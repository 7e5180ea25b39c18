"""Putting a finished transcript's turns in a pack, and taking them out again when one of its texts must go."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ledger.events import BlobRedacted, Event, RolloutFinished, RolloutStarted, TurnRecorded, TurnsPacked
from ledger.events.packs import FEWEST, Pack
from ledger.events.runs import transcript_hash
from ledger.store.blobs import decompress
from ledger.store.store import Store


def packed(store: Store, events: Sequence[Event]) -> list[Event]:
    """New events, with a pack for each long rollout that both starts and ends among them."""
    turns: dict[str, list[TurnRecorded]] = defaultdict(list)
    for event in events:
        if type(event) is TurnRecorded:
            turns[event.rollout_id].append(event)
    longer = {rollout for rollout, own in turns.items() if own[-1].turn > 1}
    # A pack that the ledger has already holds these turns.
    covered = {stored.rollout_id for stored in store.with_ids([TurnsPacked.id_for(each) for each in longer]).values()}
    whole = {e.rollout_id for e in events if type(e) is RolloutStarted} & longer
    whole &= {e.rollout_id for e in events if type(e) is RolloutFinished}
    packs = {rollout: pack for rollout in whole if (pack := _pack(turns[rollout]))}
    kept: list[Event] = []
    for event in events:
        if type(event) is not TurnRecorded or event.turn == 1:
            kept.append(event)
        elif event.rollout_id in packs:
            kept += [packs[event.rollout_id]] if event.turn == 2 else []
        elif event.rollout_id not in covered:
            kept.append(event)
    return kept


def _pack(turns: list[TurnRecorded]) -> TurnsPacked | None:
    first, *later = turns
    if sum(len(turn.messages) for turn in later) < FEWEST:
        return None
    return TurnsPacked(
        run_id=first.run_id,
        rollout_id=first.rollout_id,
        first_seq=len(first.messages),
        pack=Pack.of(later).blob(),
        transcript=transcript_hash(message for turn in turns for message in turn.messages),
    )


def without_redacted(store: Store, events: Sequence[Event]) -> list[Event]:
    """New events, with single turns for any pack that would bring back what was redacted."""
    if not any(type(event) is TurnsPacked for event in events) or not store.last_redaction():
        return list(events)
    redacted = {redaction.blob for redaction in store.all(BlobRedacted)}
    kept: list[Event] = []
    for event in events:
        if type(event) is TurnsPacked:
            pack = Pack.read(event.pack.data or decompress(event.pack.frame or b""))
            if holds_any(pack, redacted):
                kept += pack.unpacked(event)
                continue
        kept.append(event)
    return kept


def holds_any(pack: Pack, hashes: Collection[str]) -> bool:
    return any(name in hashes for name, _ in pack.texts())
