"""How verifiers' worker processes learn which ledger and which run to write to."""

import multiprocessing
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.errors import InputError
from ledger.events.record import derive_id
from ledger.store import Store

# The module that a worker loads in place of an environment which does not record itself.
WRAPPER = "ledger_record"


def trainer_run_id() -> str | None:
    given = os.environ.get("PRL_RUN_ID")
    if given and not re.fullmatch("[!-~]{1,200}", given):
        raise InputError("$PRL_RUN_ID must be up to 200 printable ASCII characters, without spaces.")
    return given or None


def pool_run_id() -> str | None:
    """One id for all the workers of a pool: they share a parent, and the random key of the process that began it."""
    parent = multiprocessing.parent_process()
    return derive_id(bytes(multiprocessing.current_process().authkey).hex(), parent.pid) if parent else None


@contextmanager
def ledger_for_workers(store: Store) -> Iterator[None]:
    """Through the environment, because verifiers logs and saves a worker's arguments, and a URL may hold a password."""
    before = os.environ.get("LEDGER_URL")
    os.environ["LEDGER_URL"] = store.database.location
    try:
        yield
    finally:
        os.environ.pop("LEDGER_URL", None)
        os.environ.update({} if before is None else {"LEDGER_URL": before})
