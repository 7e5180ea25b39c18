"""Erasing texts. An event says so first, and the database's guard allows the change only then."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import sqlalchemy as sa

from ledger.errors import InputError, LedgerError
from ledger.events import BlobRedacted, Event, TurnsPacked
from ledger.events.packs import Pack
from ledger.store.blobs import compress, unpack
from ledger.store.packing import holds_any
from ledger.store.purging import purge
from ledger.store.rows import blobs, insert, select_in
from ledger.store.store import Store

PACK_REASON = "it held a text that was redacted, and its turns are now stored singly"


def redact(store: Store, names: Collection[str], reason: str) -> int:
    """Returns how many other blobs were kept within these. Killed, it is finished by running it again."""
    store.require()
    well_formed = [name for name in names if re.fullmatch("[0-9a-f]{64}", name)]
    unknown = set(names) - _held(store, well_formed).keys()
    unknown |= {event.pack.hash for event in store.all(TurnsPacked)} & set(names)
    for _, pack in packs_in(store) if unknown else ():
        unknown -= {name for name, _ in pack.texts()}
    if unknown:
        raise InputError(f"There is no blob {min(unknown)!r}. Give a whole hash from the view `texts`.")
    # So that a role which can only append does not announce a redaction that it cannot make.
    if not _may_erase(store):
        raise LedgerError("This role may not update blobs. Redact as the ledger's owner.")
    store.append([BlobRedacted(blob=name, reason=reason) for name in sorted(names)], keep_first=True)
    return finish_redactions(store)


def finish_redactions(store: Store) -> int:
    """Erase whatever the ledger's events say is redacted, wherever it still is."""
    redacted = {redaction.blob for redaction in store.all(BlobRedacted)}
    if not redacted:
        return 0
    leave_gaps(store, redacted)
    for events, pack in packs_in(store):
        name = events[0].pack.hash
        if name in redacted or holds_any(pack, redacted):
            turns: list[Event] = [turn for event in events for turn in pack.unpacked(event)]
            store.append([*turns, BlobRedacted(blob=name, reason=PACK_REASON)], keep_first=True)
            redacted.add(name)
    return erase(store, redacted)


def packs_in(store: Store) -> Iterator[tuple[list[TurnsPacked], Pack]]:
    """Each that has not been erased, with the events that name it."""
    naming = defaultdict(list)
    for event in store.all(TurnsPacked):
        naming[event.pack.hash].append(event)
    for name, events in naming.items():
        if data := store.contents([name])[name]:
            yield events, Pack.read(data)


def leave_gaps(store: Store, redacted: Collection[str]) -> None:
    """An empty blob for each of these that has none, so that its text is never stored again."""
    if len(_held(store, redacted)) < len(redacted):
        with store.database.writing() as connection:
            held = _held(store, redacted)
            insert(connection, blobs, [(name, None, b"") for name in redacted if name not in held])


def _held(store: Store, names: Collection[str]) -> dict[str, bool]:
    """Whether each blob that there is still has its bytes."""
    select = "SELECT hash, length(data) > 0 FROM blobs WHERE hash"
    found = store.database.read(lambda connection: select_in(connection, select, names))
    return {name: bool(has_data) for name, has_data in found}


def erase(store: Store, redacted: Collection[str]) -> int:
    """Takes every blob that the ledger's events say is redacted, and empties those that are not empty yet."""
    database, freed, held = store.database, set[str](), _held(store, redacted)
    names = [name for name, has_data in held.items() if has_data]
    for name in names:
        with database.writing() as connection:
            if database.path:
                connection.exec_driver_sql("PRAGMA secure_delete = ON")
            inner = {row.hash: row for row in connection.execute(sa.select(blobs).where(blobs.c.within == name))}
            found = unpack(database, inner)
            for other in inner:
                if (data := found.get(other)) is None:
                    raise LedgerError(f"The blob {other} in {database.name} is damaged. Run `ledger verify`.")
                whole = blobs.update().where(blobs.c.hash == other).values(within=None, data=compress(data))
                connection.execute(whole)
            connection.execute(blobs.update().where(blobs.c.hash == name).values(within=None, data=b""))
            freed.update(inner)
    # Even if none was left to empty, since an earlier try may have stopped here.
    if held and _may_erase(store):
        purge(database, len(held))
    return len(freed - set(names))


def _may_erase(store: Store) -> bool:
    allowed = sa.text("SELECT has_table_privilege('blobs', 'UPDATE')")
    return bool(store.database.path or store.database.rows(allowed)[0][0])
