"""Many stored events of one type as plain fields, parsed in one call.

They were validated when they were stored, and `ledger verify` does so again. Building an `Event` of each would take
longer than all the rest of projecting it.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from ledger.analytics.tables.values import Row
from ledger.events.encoding import event_class, records_with_blobs
from ledger.events.erasable import TEXTS, restore_texts
from ledger.events.record import Event, Record
from ledger.store import Store, StoredEvent
from ledger.store.rows import StoredRow


def by_their_type(events: Sequence[StoredRow]) -> dict[str, list[StoredRow]]:
    found = defaultdict(list)
    for row in events:
        found[row[2]].append(row)
    return found


def fields_in(store: Store, alike: Sequence[StoredRow]) -> list[Row]:
    """With `type`, `position`, and the hashes of the erasable texts. A blob is its hash, and an inner record lacks
    the fields that are None.
    """
    positions, _, types, versions, run_ids, rollout_ids, _, _, payloads, _ = zip(*alike, strict=True)
    kind, listed = event_class(types[0], max(versions)), f"[{','.join(payloads)}]"
    # pydantic's parser is the quicker, but refuses lone surrogates.
    given = json.loads(listed) if "\\ud" in listed else from_json(listed)
    erased = [(fields, [name for _, name in fields[TEXTS]]) for fields in given if TEXTS in fields]
    texts = store.texts({name for _, names in erased for name in names}) if erased else {}
    for fields, names in erased:
        restore_texts(fields, lambda _: texts)
        fields[TEXTS] = names
    if min(versions) != kind.version:
        given = [
            own if version == kind.version else kind.upgraded(version, own)
            for version, own in zip(versions, given, strict=True)
        ]
    blank = _defaults(kind)
    found = [
        {**blank, **own, "position": position, "run_id": run_id, "rollout_id": rollout_id}
        for own, position, run_id, rollout_id in zip(given, positions, run_ids, rollout_ids, strict=True)
    ]
    if set(map(len, found)) != {len({*blank, *kind.model_fields, "position", "run_id", "rollout_id"})}:
        raise ValueError("one lacks a field, or has one too many")
    return found


def inner_fields(kind: type[Event], given: Row, correction: Row) -> Row:
    """The same of an event that a correction holds."""
    return _defaults(kind) | given | {name: correction.get(name) for name in ("position", "recorded_at")}


def blob_hashes(alike: Sequence[Row]) -> Iterator[dict[str, int]]:
    """For each field that names blobs: their hashes, each with the first position that does."""

    def within(fields: dict[str, type[Record] | None], records: list[tuple[Any, int]]) -> Iterator[dict[str, int]]:
        for name, inner in fields.items():
            held = [(value, position) for record, position in records if (value := record.get(name))]
            if held and type(held[0][0]) is list:
                held = [(value, position) for values, position in held for value in values]
            yield from within(records_with_blobs(inner), held) if inner else [dict(reversed(held))]

    kind = event_class(alike[0]["type"], 1)
    return within({TEXTS: None, **records_with_blobs(kind)}, [(fields, fields["position"]) for fields in alike])


@contextmanager
def naming_damage(*events: Sequence[StoredRow]) -> Iterator[None]:
    """If a payload does not fit its type, the error says which, and why."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, pa.ArrowException):
        for row in itertools.chain(*events):
            _ = StoredEvent(row).event
        raise


@cache
def _defaults(kind: type[Event]) -> Row:
    optional = {name: field for name, field in kind.model_fields.items() if not field.is_required()}
    defaults = {name: field.get_default(call_default_factory=True) for name, field in optional.items()}
    return {**defaults, "type": kind.type, TEXTS: ()}
