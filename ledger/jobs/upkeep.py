"""Verifying, voiding, redacting, erasing and copying."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from ledger.analytics.facts import Progress
from ledger.analytics.projection import drop_stale
from ledger.audit.lenses import find_run
from ledger.audit.records import Record
from ledger.errors import UnfinishedError
from ledger.events import RunVoided
from ledger.store import Store, copying, redaction
from ledger.store import verify as checking
from ledger.store.searching import places_of
from ledger.transcripts.secrets import scrub_text

log = logging.getLogger("ledger")


@dataclass(frozen=True)
class Voided(Record):
    run_id: str
    reason: str
    position: int


@dataclass(frozen=True)
class Erasure(Record):
    # The texts that held the secret, how many of them are erased, and the events that hold it where nothing can.
    texts: int
    erased: int
    payloads: int


@dataclass(frozen=True)
class Migration(Record):
    ledger: str
    schema_before: str | None
    schema: str


def verify(store: Store, seal: str | None, progress: Progress) -> checking.Verification:
    if not (found := checking.verify(store, seal, None, progress)).ok:
        where = f" at position {found.position}" if found.position else ""
        raise UnfinishedError(f"The ledger is damaged{where}: {found.problem}.", found)
    return found


def void(store: Store, run: str, reason: str) -> Voided:
    store.require()
    (stored,) = store.append([RunVoided(run_id=find_run(store, run), reason=scrub_text(reason))], keep_first=True)
    return Voided(**dict(stored.event), position=stored.position)


def redact(store: Store, blob: str, reason: str) -> None:
    if within := _redact(store, [blob], reason):
        log.warning("%d other texts, such as its code, were part of this one and stay. See `ledger erase`.", within)


def erase(store: Store, secret: str, dry_run: bool, reason: str, progress: Progress) -> Erasure:
    found = places_of(store, secret, progress)
    if not dry_run:
        _redact(store, found.texts, reason.replace(secret, "[redacted]"))
    done = Erasure(len(found.texts), 0 if dry_run else len(found.texts), len(found.events))
    if found.events:
        first = ", ".join(f"{stored.position} ({stored.type})" for stored in found.events[:10])
        raise UnfinishedError(
            f"The ledger still holds the secret in the payloads of {len(found.events)} events, which the hash chain "
            f"covers and nothing can erase. The first are at {first}. Revoke the secret. Earlier releases kept errors, "
            "arguments and evidence there: `ledger merge` into a new ledger makes those erasable, under a new seal.",
            done,
        )
    if dry_run and found.texts:
        raise UnfinishedError(f"The secret is in {done.texts} texts. Without --dry-run they would be erased.", done)
    return done


def _redact(store: Store, blobs: Collection[str], reason: str) -> int:
    try:
        return redaction.redact(store, blobs, scrub_text(reason))
    finally:
        drop_stale(store)


def copy(source: Store, destination: Store, progress: Progress) -> copying.CopySummary:
    try:
        return copying.copy(source, destination, progress)
    finally:
        drop_stale(destination)
