"""PostgreSQL beside SQLite: an import, appends from four processes, and the first query after both.

python -m benchmarks.databases KERNELBENCH_RUNS

It starts a PostgreSQL cluster of its own, on a Unix socket, with the default settings.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import agentic
from benchmarks.commands import ledger, python
from tests.postgres import cluster

LONG_ROLLOUTS, WRITERS = 500, 4
# Each waits until one rollout is durable before it appends the next.
APPEND = """
import itertools, ledger, sys, time
from benchmarks import workload
made = workload.rollouts(workload.kernels_in(sys.argv[1]), int(sys.argv[3]) * workload.RUN)
rollouts = [events for events, _ in itertools.islice(made, 500)]
with ledger.open(sys.argv[2]) as opened:
    started = time.time()
    for events in rollouts:
        opened.append(*events)
    print(started, time.time())
"""


def seconds_on(place, runs, saved):
    imported = ledger(place, "import", saved).seconds
    with ThreadPoolExecutor(WRITERS) as threads:
        writers = threads.map(lambda number: python(APPEND, runs, place, number), range(WRITERS))
        times = [float(word) for took in writers for word in took.printed.split()]
    return imported, max(times) - min(times), ledger(place, "sql", "FROM leaderboard").seconds


def main(runs):
    with tempfile.TemporaryDirectory() as folder, cluster() as server:
        os.environ["LEDGER_CACHE"] = folder
        saved = agentic.write_run(Path(folder, "run"), LONG_ROLLOUTS)
        took = [seconds_on(place, runs, saved) for place in (f"{folder}/ledger.db", server.new_database())]
    for what, sqlite, postgres in zip(("Import", "Appends", "The first query"), *took, strict=True):
        print(f"{what}: {postgres:.2f} s on PostgreSQL, against {sqlite:.2f} s on SQLite: {postgres / sqlite:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
