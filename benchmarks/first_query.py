"""The first query and the first search on a ledger of kernel rollouts, under a release and under this checkout.

python -m benchmarks.first_query KERNELBENCH_RUNS LEDGER [EVENTS] [COMMIT]

The release writes LEDGER unless it is there already, so that both can read it.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import ROOT, checkout_of, ledger, python

WRITE = """
import itertools, ledger, sys
from benchmarks import workload
count = int(sys.argv[2]) // workload.EVENTS_EACH
rollouts = itertools.islice(workload.rollouts(workload.kernels_in(sys.argv[1])), count)
with ledger.open(sys.argv[3]) as opened:
    while batch := list(itertools.islice(rollouts, 200)):
        opened.append(*(event for events, _ in batch for event in events))
"""
LENS = ("--detector", "gate@1", "--detector", "replayed@1")
GROWTH = 7_000


def measure(place, source):
    def run(*words):
        return ledger(place, *words, source=source)

    def query(*more):
        return run("sql", "FROM leaderboard", *LENS, *more)

    shutil.rmtree(f"{place}.projection", ignore_errors=True)
    head = int(run("seal").printed.partition(":")[0])
    yield "The first query", query("--as-of", head - GROWTH)
    yield f"The next, {GROWTH:,} events on", query()
    yield "A later query", query()
    yield "The first search", run("search", "no such words")


def main(runs, place, events="1000000", commit="bad4084"):
    with tempfile.TemporaryDirectory() as folder:
        release, place = checkout_of(commit, folder), Path(place).resolve()
        if not place.exists():
            python(WRITE, runs, events, place, source=release)
        for (what, then), (_, now) in zip(list(measure(place, release)), measure(place, ROOT), strict=True):
            print(f"{what}: {now}, against {then} for {commit}: {then.seconds / now.seconds:.2f} times as fast")


if __name__ == "__main__":
    main(*sys.argv[1:])
