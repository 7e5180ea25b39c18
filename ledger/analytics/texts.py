"""The messages of a range of events, with their text, in columns.

They are in the order of their rollouts' ids, so that a Parquet file of them can skip to one rollout.
"""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import pyarrow as pa

from ledger.analytics.tables.decoding import by_their_type, fields_in, inner_fields, naming_damage
from ledger.analytics.tables.values import INT, TEXT, Row
from ledger.events import RolloutCorrected, TurnRecorded, TurnsPacked
from ledger.events.record import to_text, well_formed
from ledger.parallel import batches_of, in_threads
from ledger.store import Store, StoredEvent
from ledger.store.blobs import REDACTED
from ledger.store.rows import StoredRow
from ledger.store.transcripts import pack_in, without_repeats

NAME = "messages"
TYPES = (TurnRecorded.type, TurnsPacked.type, RolloutCorrected.type)
_TEXTS = ("content", "reasoning", "tool_calls")
SCHEMA = pa.schema(
    [
        *dict(position=INT, rollout_id=TEXT, turn=INT, seq=INT, role=TEXT, tool_call_id=TEXT).items(),
        *((name, pa.large_string()) for name in _TEXTS),
    ]
)
_SHORT = ["rollout_id", "role"]
WRITING = {"compression": "zstd", "use_dictionary": _SHORT, "write_statistics": _SHORT}
# A pack may hold a megabyte, and a turn seldom a fiftieth of that.
_WEIGHTS, _WEIGHT_OF_A_TABLE = {TurnsPacked.type: 32, TurnRecorded.type: 1}, 1024


def tables_of(store: Store, events: Sequence[StoredRow]) -> Iterator[pa.Table]:
    with naming_damage(events):
        said = sorted(_standing(store, events), key=itemgetter("rollout_id", "position"))
    batches = batches_of(said, lambda fields: _WEIGHTS[fields["type"]], _WEIGHT_OF_A_TABLE)
    return in_threads(lambda batch: _table(store, batch), batches)


def _standing(store: Store, events: Sequence[StoredRow]) -> Iterator[Row]:
    """The fields of the turns and packs for which no other event stands."""
    later = {}
    for kind, alike in by_their_type(events).items():
        for row, fields in zip(alike, fields_in(store, alike), strict=True) if kind in TYPES else ():
            if kind == RolloutCorrected.type:
                yield from (inner_fields(TurnRecorded, turn, fields) for turn in fields["turns"] or ())
            elif fields.get("turn") == 1:
                yield fields
            else:
                later[StoredEvent(row)] = fields
    yield from map(later.__getitem__, without_repeats(store, list(later)))


def _table(store: Store, batch: Sequence[Row]) -> pa.Table:
    named = {message.get(name) for fields in batch for message in fields.get("messages", ()) for name in _TEXTS}
    found = store.contents(set(filter(None, named.union(fields.get("pack") for fields in batch))))
    shown: dict[str | None, Any] = {name: REDACTED.encode() if data is None else data for name, data in found.items()}
    positions, rollouts, turns, seqs, messages = (
        list[int](),
        list[str](),
        list[int](),
        list[int](),
        list[Sequence[Any]](),
    )
    for fields in batch:
        if "pack" in fields:
            pack = pack_in(store, fields["rollout_id"], found[fields["pack"]])
            messages += pack.messages
            turns += [turn for turn, length in enumerate(pack.turns, 2) for _ in range(length)]
        else:
            for each in fields["messages"]:
                messages.append((each["role"], each.get("tool_call_id"), *map(shown.get, map(each.get, _TEXTS))))
            turns += [fields["turn"]] * len(fields["messages"])
        count = len(messages) - len(positions)
        positions += [fields["position"]] * count
        rollouts += [fields["rollout_id"]] * count
        seqs += range(fields["first_seq"], fields["first_seq"] + count)
    roles, call_ids, *texts = list(zip(*messages, strict=False))[:5] or [()] * 5
    names = ([name and well_formed(name) for name in column] for column in (roles, call_ids))
    return pa.table([positions, rollouts, _as_int(turns), _as_int(seqs), *names, *map(_as_text, texts)], schema=SCHEMA)


def _as_int(column: Sequence[int]) -> pa.Array:
    try:
        return pa.array(column, INT)
    except OverflowError:
        return pa.array([each if abs(each) < 2**63 else None for each in column], INT)


def _as_text(column: Sequence[bytes | None]) -> pa.Array:
    try:
        return pa.array(column, pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return pa.array([None if data is None else well_formed(to_text(data)) for data in column], pa.large_string())
