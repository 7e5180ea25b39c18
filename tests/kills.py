"""Four writers are killed at random while a reader follows the tail. `python -m tests.kills 200` is the long version."""

import itertools
import multiprocessing
import os
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

from ledger import events as ev
from ledger.store import Store
from ledger.store.verify import verify

WRITERS = 4


def facts(writer, number):
    """Two events and a blob, which must be stored together or not at all."""
    ids = {"run_id": "run", "rollout_id": f"{writer}-{number}"}
    said = ev.Message(role="assistant", content=ev.Blob.of(f"{writer} {number} " * 50))
    return [ev.RolloutStarted(**ids), ev.TurnRecorded(**ids, turn=1, first_seq=0, messages=[said])]


def acknowledged(folder, writer):
    return [int(line) for line in (folder / str(writer)).read_text().split()]


def write(url, folder, writer):
    """Like a retry after a crash, it begins with the append that was never acknowledged."""
    store, notes = Store(url), os.open(folder / str(writer), os.O_WRONLY | os.O_APPEND)
    for number in itertools.count(len(acknowledged(folder, writer))):
        os.write(notes, b"%12d\n" % store.append(facts(writer, number))[0].position)


def kill_writers(url, kills, seed):
    """Returns how many events were acknowledged, and how many kills fell between a commit and its acknowledgement."""
    chance, context, store = random.Random(seed), multiprocessing.get_context("forkserver"), Store(url)
    context.set_forkserver_preload(
        ["ledger.store.verify", "ledger.store.writer", "filelock", "psycopg", "sqlalchemy.dialects.postgresql"]
    )
    store.migrate()
    followed, done, unanswered = [], threading.Event(), 0

    def follow():
        while True:
            last = done.is_set()
            followed.extend((s.position, s.id) for s in store.read(after=followed[-1][0] if followed else 0))
            if last:
                return
            time.sleep(0.01)

    with tempfile.TemporaryDirectory() as name:
        folder, reader = Path(name), threading.Thread(target=follow)

        def start(writer):
            (folder / str(writer)).touch()
            process = context.Process(target=write, args=(url, folder, writer))
            process.start()
            return process, (folder / str(writer)).stat().st_size

        running = [start(writer) for writer in range(WRITERS)]
        reader.start()
        try:
            for _ in range(kills):
                process, size = running[writer := chance.randrange(WRITERS)]
                # Only a writer that has begun to append is worth killing.
                while (folder / str(writer)).stat().st_size == size:
                    assert process.is_alive()
                    time.sleep(0.005)
                time.sleep(chance.uniform(0, 0.03))
                process.kill()
                process.join()
                unanswered += bool(store.of_rollout(f"{writer}-{len(acknowledged(folder, writer))}"))
                running[writer] = start(writer)
        finally:
            for process, _ in running:
                process.kill()
                process.join()
            # PostgreSQL may still be finishing a dead client's commit, and this waits for it.
            store.append([ev.RunStarted(run_id="run", env="e")])
            done.set()
            reader.join()
        told = {
            (writer, n): position
            for writer in range(WRITERS)
            for n, position in enumerate(acknowledged(folder, writer))
        }

    stored = [(each.position, each.id) for each in store.read()]
    assert [position for position, _ in stored] == list(range(1, len(stored) + 1))
    assert len({id_ for _, id_ in stored}) == len(stored)
    assert followed == stored
    for (writer, number), position in told.items():
        assert [id_ for _, id_ in stored[position - 1 : position + 1]] == [event.id for event in facts(writer, number)]
    assert len(stored) - 1 - 2 * len(told) in range(0, 2 * WRITERS + 1, 2)
    assert verify(store, None, None, lambda *_: None).ok
    store.close()
    return 2 * len(told), unanswered


if __name__ == "__main__":
    from tests.postgres import cluster

    with cluster() as server, tempfile.TemporaryDirectory() as scratch:
        for kind, place in (("SQLite", f"{scratch}/ledger.db"), ("PostgreSQL", server.new_database())):
            events, between = kill_writers(place, int(sys.argv[1]), seed=1)
            print(f"{kind}: {sys.argv[1]} kills, {between} between commit and answer; all {events:,} events are whole.")
