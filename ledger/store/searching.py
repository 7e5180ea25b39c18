"""Every place in a ledger that holds a given secret."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from ledger.errors import InputError
from ledger.events import TurnsPacked
from ledger.events.erasable import SHORTEST
from ledger.events.packs import Pack
from ledger.events.record import to_bytes
from ledger.store.blobs import unpack
from ledger.store.rows import StoredEvent, blobs
from ledger.store.store import Store

_PAGE = 200
# Half of a secret this long is still no one else's text.
_HALVED_FROM = 32


@dataclass(frozen=True)
class Places:
    # The hashes of texts, which can be erased.
    texts: frozenset[str]
    # Events that hold it in their own payloads, which cannot.
    events: tuple[StoredEvent, ...]


def places_of(store: Store, secret: str, progress: Callable[[int, int], None]) -> Places:
    if len(secret) < SHORTEST:
        raise InputError(f"A secret has at least {SHORTEST} characters. For a shorter text, use `ledger redact`.")
    store.require()
    needles = _spellings(secret)

    def holds(data: bytes) -> bool:
        return any(needle in data for needle in needles)

    packs, texts, after = {event.pack.hash for event in store.all(TurnsPacked)}, set[str](), ""
    while page := store.database.rows(sa.select(blobs).where(blobs.c.hash > after).order_by(blobs.c.hash).limit(_PAGE)):
        found = unpack(store.database, {row.hash: row for row in page})
        # It raises for one that is damaged, of which nothing could be said.
        store.contents([row.hash for row in page if row.hash not in found])
        for name, data in found.items():
            if data and holds(data):
                texts.update(
                    [inner for inner, text in Pack.read(data).texts() if holds(text)] if name in packs else [name]
                )
        after = page[-1].hash
        progress(int(after[:2], 16) + 1, 256)
    events = (s for s in store.read() if holds(f"{s.run_id} {s.rollout_id} {s.payload}".encode()))
    return Places(frozenset(texts), tuple(events))


def _spellings(secret: str) -> set[bytes]:
    """A quote may be cut off in the middle of it. JSON escapes it, and a tool call's arguments do so twice."""
    half = len(secret) // 2
    forms = {secret[:half], secret[half:]} if len(secret) >= _HALVED_FROM else {secret}
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=only_ascii)[1:-1] for form in forms for only_ascii in (True, False)}
    return set(map(to_bytes, forms))
