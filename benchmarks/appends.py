"""Durable appends from 256 tasks, beside raw sqlite3 and the eventsourcing library."""

import asyncio
import itertools
import sqlite3
import tempfile
import time
from pathlib import Path
from statistics import median

import workload
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

import ledger
from ledger.store import Store
from ledger.store.database import SQLITE_SETTINGS

TASKS, ROLLOUTS, REPEATS = 256, 4096, 3


def by_the_ledger(path, rollouts):
    """Each task appends its rollouts' events one at a time, validating each and waiting until it is durable."""
    work = iter([[(type(event), dict(event)) for event in events] for events in rollouts])

    async def task(opened):
        for events in work:
            for kind, fields in events:
                await opened.append_async(kind(**fields))

    async def everything(opened):
        await asyncio.gather(*(task(opened) for _ in range(TASKS)))

    Store(path).migrate()
    with ledger.open(path) as opened:
        started = time.perf_counter()
        asyncio.run(everything(opened))
        return time.perf_counter() - started


def by_sqlite(path, source):
    """The rows that the ledger wrote, ready made, into the same schema, 256 events to a commit."""
    Store(path).migrate()
    with sqlite3.connect(source) as written:
        events, blobs = (written.execute(f"SELECT * FROM {table}").fetchall() for table in ("events", "blobs"))
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(SQLITE_SETTINGS)
    started = time.perf_counter()
    for start in range(0, len(events), TASKS):
        first, last = (n * len(blobs) // len(events) for n in (start, start + TASKS))
        connection.execute("BEGIN IMMEDIATE")
        connection.executemany("INSERT INTO blobs VALUES (?,?,?)", blobs[first:last])
        connection.executemany("INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?,?)", events[start : start + TASKS])
        connection.execute("COMMIT")
    seconds = time.perf_counter() - started
    connection.close()
    return seconds


class Rollout(Aggregate):
    @event("Happened")
    def happen(self, payload: str):
        pass


def by_eventsourcing(path, source):
    """Seconds for one event, with one save for each. It is given the payloads alone, without the texts."""
    with sqlite3.connect(source) as written:
        payloads = [payload for (payload,) in written.execute("SELECT payload FROM events WHERE position % 9 = 0")]
    application = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)})
    started = time.perf_counter()
    for number, payload in enumerate(payloads):
        if number % workload.EVENTS_EACH == 0:
            rollout = Rollout()
        rollout.happen(payload)
        application.save(rollout)
    seconds = time.perf_counter() - started
    application.close()
    return seconds / len(payloads)


def measure(kernels, where):
    made = list(itertools.islice(workload.rollouts(kernels), ROLLOUTS))
    count, rates = sum(len(events) for events, _ in made), []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory(dir=where) as folder:
            ours = Path(folder) / "ledger.db"
            rates.append(
                (
                    count / by_the_ledger(ours, [events for events, _ in made]),
                    count / by_sqlite(Path(folder) / "raw.db", ours),
                    1 / by_eventsourcing(Path(folder) / "library.db", ours),
                )
            )
    ours, raw, library = map(median, zip(*rates, strict=True))
    print(f"Appends: {ours:,.0f} events/s. Raw sqlite3: {raw:,.0f}, so {ours / raw:.2f}x (target 0.5).")
    print(
        f"  eventsourcing: {library:,.0f}, so {ours / library:.1f}x (target 30). Raw sqlite3 is {raw / library:.1f}x."
    )
