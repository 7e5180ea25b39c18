"""Whether a ledger is as it was written: its chain, its blobs and its guards. Everything is streamed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ledger.errors import InputError, LedgerError
from ledger.events import BlobRedacted, TurnRecorded, TurnsPacked
from ledger.events.runs import transcript_of
from ledger.store.blobs import blob_rows, unpack
from ledger.store.guards import missing_guards
from ledger.store.rows import GENESIS, StoredEvent, chain_hash, events
from ledger.store.schema import KNOWN_TYPES
from ledger.store.store import Store
from ledger.threads import in_threads

_PAGE = 500
_BLOBS_AT_ONCE = 100
# 128 bits: a forger needs a second chain that ends in the same ones.
_SEALED_DIGITS = 32
_REMEMBERED_BLOBS = 100_000


@dataclass(frozen=True)
class Verification:
    """`events` were found whole, and `position` is the first that was not. `problem` says what is wrong."""

    ok: bool
    events: int
    seal: str | None
    redacted_blobs: int
    position: int | None = None
    problem: str | None = None


def seal_of(position: int, hash_: str) -> str:
    return f"{position}:{hash_[:_SEALED_DIGITS]}"


def seal_at(store: Store, position: int) -> str:
    return seal_of(position, store.at([position])[position].hash if position else GENESIS)


def pages(store: Store, after: int, until: int) -> Iterator[list[Any]]:
    query = sa.select(events).where(events.c.position <= until).order_by(events.c.position).limit(_PAGE)
    while page := store.database.rows(query.where(events.c.position > after)):
        yield page
        after = page[-1].position


def link_problem(row: Any, expected: int, previous: str) -> str | None:
    if row.position != expected:
        return f"the event is missing, and the next one is at {row.position}"
    # SQLite keeps any type in any column, and a newline could move text from one column into the next.
    plain = all(isinstance(row[n], str | None) and not re.search(r"\s", row[n] or "") for n in (1, 2, 4, 5, 6, 7))
    if not (plain and type(row.version) is int and type(row.payload) is str) or chain_hash(previous, row) != row.hash:
        return "the event does not match its hash"
    return None


def _has_bytes(store: Store, names: list[str]) -> dict[str, bool]:
    """For each blob that matches its name, or is empty."""

    def check(some: list[str]) -> dict[str, bool]:
        return {n: data is not None for n, data in unpack(store.database, blob_rows(store.database, some)).items()}

    batches = (names[start : start + _BLOBS_AT_ONCE] for start in range(0, len(names), _BLOBS_AT_ONCE))
    return {name: has for found in in_threads(check, batches) for name, has in found.items()}


def _is_accounted_for(store: Store, empty: str, position: int) -> bool:
    """It was redacted. If it was a pack, its turns are stored singly and are the same ones."""
    naming = store.at([position])[position]
    if naming.type == TurnsPacked.type and isinstance(event := naming.event, TurnsPacked):
        turns = (stored.event for stored in store.of_rollout(event.rollout_id) if stored.type == TurnRecorded.type)
        if transcript_of(turns) != event.transcript:
            return False
    return store.get(BlobRedacted, empty) is not None


def verify(store: Store, seal: str | None, until: int | None, progress: Callable[[int, int], None]) -> Verification:
    sealed = re.fullmatch(rf"(\d{{1,18}}):([0-9a-f]{{{_SEALED_DIGITS}}})", (seal or "").strip().lower())
    if seal is not None and not sealed:
        raise InputError(f"{seal!r} is not a seal. `ledger seal` prints one: a position, a colon and 32 hex digits.")
    sealed_at = int(sealed[1]) if sealed else None
    # A type that is unknown may be one that was tampered with, and then its position is what the user needs.
    store.require(check_types=False)
    head, whole, previous = store.head() if until is None else until, 0, GENESIS
    sound, redacted = set[str](), set[str]()

    def damaged(position: int | None, problem: str) -> Verification:
        return Verification(False, whole, None, len(redacted), position, problem)

    try:
        for page in pages(store, -(2**63), head):
            problem, named = None, dict[str, int]()
            first = whole + 1
            for position, row in enumerate(page, first):
                if problem := link_problem(row, position, previous):
                    break
                if sealed and position == sealed_at and seal_of(position, row.hash) != sealed[0]:
                    problem = "the chain is whole but does not match the seal, so it was rewritten at or before here"
                    break
                try:
                    for name in StoredEvent(row).blob_hashes:
                        named.setdefault(name, position)
                except LedgerError:
                    if row.version > KNOWN_TYPES.get(row.type, 0):
                        raise
                    problem = f"it matches its hash, but is not a valid {row.type} event"
                    break
                whole, previous = position, row.hash
            found = _has_bytes(store, list(named.keys() - sound))
            for name, position in named.items():
                if name in sound:
                    continue
                if name not in found or (not found[name] and not _is_accounted_for(store, name, position)):
                    whole = position - 1
                    return damaged(position, f"its blob {name} is missing or changed")
                redacted.update([] if found[name] else [name])
            if problem:
                return damaged(whole + 1, problem)
            if len(sound) > _REMEMBERED_BLOBS:
                sound.clear()
            sound.update(named)
            progress(whole, head)
    except LedgerError as error:
        if "malformed" not in str(error) and "decode" not in str(error):
            raise
        return damaged(whole + 1, f"it, or one of the next {_PAGE}, cannot be read: {error}")
    if sealed and sealed_at is not None and sealed_at > whole:
        return damaged(whole + 1, f"the ledger ends before it, and the seal is of position {sealed_at}")
    if gone := missing_guards(store.database):
        return damaged(None, f"these guards are missing, changed or switched off: {', '.join(gone)}")
    return Verification(True, whole, seal_of(whole, previous), len(redacted))
