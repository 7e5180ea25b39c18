"""The review app's pages on 100,000 kernel rollouts, beside `ledger sql "select 1"` on the same ledger.

python -m benchmarks.view KERNELBENCH_RUNS LEDGER

It writes LEDGER unless it is there already. No address is asked for twice, so no answer comes from a cache of pages.
"""

import sys
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from benchmarks.commands import ledger, middle, python
from benchmarks.first_query import LENS, WRITE
from benchmarks.workload import EVENTS_EACH
from ledger.events.record import derive_id
from tests.manual import viewing

ROLLOUTS = 100_000
PAGES = {
    "A page of the list": lambda n: f"rollouts?page={1 + 200 * n}",
    "A new filter and sort": lambda n: "rollouts?" + urlencode({"where": f"reward > {n / 10}", "sort": "-advantage"}),
    "One rollout": lambda n: f"rollouts/{derive_id('rollout', 11_111 * n)}",
    "A new text search": lambda n: f"rollouts?q={derive_id('rollout', n)}",
}


def seconds(get, path):
    started = time.perf_counter()
    get(path)
    return time.perf_counter() - started


def main(runs, place):
    if not Path(place).exists():
        python(WRITE, runs, ROLLOUTS * EVENTS_EACH, place)
    print(ledger(place, "sql", "SELECT count(*) AS rollouts FROM rollouts").printed)
    baseline = middle(5, lambda: ledger(place, "sql", "select 1")).seconds
    started = time.perf_counter()
    with viewing([*LENS, "--ledger", place]) as get:
        print(f"select 1: {baseline:.2f} s. The app starts in {time.perf_counter() - started:.1f} s.")
        for name, path in PAGES.items():
            times = [seconds(get, path(n)) for n in range(9)]
            print(f"{name}: {median(times):.3f} s, {median(times) / baseline:.2f}×; the slowest {max(times):.3f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
