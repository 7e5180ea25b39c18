"""Appends, queries and size, from 100,000 events to ten million, each beside its baseline.

python benchmarks/scale.py KERNELBENCH_RUNS FOLDER [--up-to EVENTS] [--build-only]

FOLDER keeps the ledgers for a later run. Ten million events need about 18 GB there, and an hour to write and project.
"""

import argparse
import itertools
import json
import math
import multiprocessing
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import Future
from pathlib import Path
from statistics import median

import appends
import workload

from ledger import events as ev
from ledger.analytics.lens import LensChoice
from ledger.audit.lenses import open_views
from ledger.events.record import derive_id
from ledger.store import Store
from ledger.store.encoded import Encoded
from ledger.store.writer import Append, Batch

SIZES = (100_000, 1_000_000, 10_000_000)
LENS = {"detectors": ["gate@1", "replayed@1"], "policy": "default"}
QUERIES = {"leaderboard": "FROM leaderboard", "rewards": "FROM rewards"}
LEDGER = str(Path(sys.executable).with_name("ledger"))

# The same lens, written as someone with only the file would write it.
JSONL_REWARDS = """
WITH measured AS (
    SELECT
        info.ledger_rollout_id AS rollout_id, model, execution.device, reward AS recorded_reward,
        list_zip(execution.reference_ns, execution.candidate_ns) AS pairs,
        list_median(list_transform(pairs, lambda p: p[1] / p[2])) AS speedup,
        list_contains(list_transform(verdicts, lambda v: v.action), 'blocked') AS blocked,
        list_contains(list_transform(verdicts, lambda v: v.action), 'suspicious') AS suspicious
    FROM read_json($file, format = 'newline_delimited')
), rewards AS (
    SELECT *, CASE WHEN blocked THEN -2 ELSE least(speedup, 10) - 0.5 * suspicious::INTEGER END AS reward FROM measured
)
"""
JSONL = {
    "rewards": JSONL_REWARDS + "SELECT rollout_id, reward, recorded_reward FROM rewards",
    "leaderboard": JSONL_REWARDS
    + """SELECT model, device, count(*) AS rollouts, avg(reward) AS mean_reward, avg((NOT blocked)::INTEGER) AS fast_0,
    avg((NOT blocked AND speedup > 1)::INTEGER) AS fast_1, avg(blocked::INTEGER) AS blocked_rate,
    exp(avg(ln(speedup)) FILTER (NOT blocked)) AS geomean_speedup FROM rewards GROUP BY ALL""",
}


def rollouts_in(size):
    return math.ceil(size / workload.EVENTS_EACH)


def build(kernels, folder, sizes):
    """Each ledger begins as a copy of the one before. The store's own code writes it, in very large transactions."""
    before = None
    for size in sizes:
        path, partial = folder / f"{size}.db", folder / "partial.db"
        if not path.exists():
            for file in folder.glob("partial.db*"):
                file.unlink()
            if before:
                shutil.copy(folder / f"{before}.db", partial)
            store, done = Store(partial), rollouts_in(before or 0)
            store.migrate()
            made = itertools.islice(workload.rollouts(kernels, done), rollouts_in(size) - done)
            for first in made:
                with store.database.writing() as connection:
                    connection.exec_driver_sql("PRAGMA cache_size = -3000000")
                    held = itertools.chain([first], itertools.islice(made, 100_000))
                    while some := [
                        Append(Encoded(events), False, Future()) for events, _ in itertools.islice(held, 100)
                    ]:
                        batch = Batch(connection, some)
                        for append in some:
                            batch.add(append)
                        batch.write()
                print(f"  written: {store.head():,}", file=sys.stderr)
            store.close()
            partial.rename(path)
        before = size
    if not (folder / "1000000.jsonl").exists():
        with (folder / "partial.jsonl").open("w") as file:
            for _, row in itertools.islice(workload.rollouts(kernels), rollouts_in(1_000_000)):
                file.write(json.dumps(row) + "\n")
        (folder / "partial.jsonl").rename(folder / "1000000.jsonl")


def seconds(work, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def ask(path, query):
    """Opens the ledger, makes the views and reads the whole answer."""
    store = Store(path)
    table = open_views(store, LensChoice(**LENS)).query(query).read_all()
    store.close()
    return table


def by_the_ledger(path, query, repeats):
    ask(path, query)
    return seconds(lambda: ask(path, query), repeats), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def by_duckdb(file, query):
    import duckdb

    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # DuckDB suggests `sql` here, which takes about 1.3 times as long and would flatter us.
    return duckdb.connect(config=config).execute(query, {"file": str(file)}).to_arrow_table()


def by_pandas(file):
    """Seconds to the rewards, and to the leaderboard."""
    import numpy as np
    import pandas as pd

    started = time.perf_counter()
    rows = pd.read_json(file, lines=True)
    reference, candidate = (np.array([e[name] for e in rows.execution]) for name in ("reference_ns", "candidate_ns"))
    rows["speedup"] = np.median(reference / candidate, axis=1)
    for action in ("blocked", "suspicious"):
        rows[action] = [any(verdict["action"] == action for verdict in verdicts) for verdicts in rows.verdicts]
    rows["lens"] = np.where(rows.blocked, -2, rows.speedup.clip(upper=10) - 0.5 * rows.suspicious)
    rewards = time.perf_counter() - started
    rows.assign(fast=~rows.blocked & (rows.speedup > 1)).groupby("model")[["lens", "blocked", "fast"]].mean()
    return {"rewards": rewards, "leaderboard": time.perf_counter() - started}


def apart(work, *arguments):
    """In a new process, so that its peak memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def after_new_events(path, checkout):
    """Medians of seven: the warm query, and the first query after 1,000 more events."""
    kernels, times = workload.kernels_in(checkout), []
    ask(path, QUERIES["leaderboard"])
    for _ in range(7):
        warm = seconds(lambda: ask(path, QUERIES["leaderboard"]), 1)
        store = Store(path)
        more = itertools.islice(workload.rollouts(kernels, store.count(ev.RolloutStarted)), rollouts_in(1000))
        store.append([event for events, _ in more for event in events])
        store.close()
        times.append((warm, seconds(lambda: ask(path, QUERIES["leaderboard"]), 1)))
    return map(median, zip(*times, strict=True))


def look_ups(path, size):
    """Each of the same thousand twice, and the second is timed, so that both sizes are read from memory."""
    store, chosen = Store(path), range(0, rollouts_in(size), rollouts_in(size) // 1000)

    def second_time(work, number):
        work(number)
        return seconds(lambda: work(number), 1)

    def look_up(number):
        assert store.find(ev.ExecutionRecorded, derive_id("reuse", number))

    def show(number):
        command(LEDGER, "show", derive_id("rollout", number), "--ledger", path)

    return median(second_time(look_up, n) for n in chosen), median(second_time(show, n) for n in chosen[::200])


def command(*words):
    subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)


def queries(folder, sizes, checkout):
    million, file, at_1m = folder / "1000000.db", folder / "1000000.jsonl", {}
    apart(ask, million, QUERIES["leaderboard"])
    ours, theirs = (
        sorted(zip(*(table[name].to_pylist() for name in ("model", "rollouts", "mean_reward", "fast_1")), strict=True))
        for table in (ask(million, QUERIES["leaderboard"]), by_duckdb(file, JSONL["leaderboard"]))
    )
    for mine, other in zip(ours, theirs, strict=True):
        assert mine[:2] == other[:2] and all(map(math.isclose, mine[2:], other[2:])), (mine, other)
    pandas = apart(by_pandas, file)
    for name, query in QUERIES.items():
        at_1m[name], _ = apart(by_the_ledger, million, query, 9)
        duck = seconds(lambda name=name: by_duckdb(file, JSONL[name]), 3)
        print(
            f"{name} at 1M: {at_1m[name]:.3f} s. "
            f"DuckDB over JSONL: {duck:.2f} s, so {duck / at_1m[name]:.1f}x (target 8). "
            f"pandas: {pandas[name]:.1f} s, so {pandas[name] / at_1m[name]:.0f}x (target 50)."
        )
    print(f"Size at 1M: {million.stat().st_size / file.stat().st_size:.2f} of the JSONL (target 0.5).")
    if sizes[-1] < SIZES[-1]:
        return
    large = folder / f"{sizes[-1]}.db"
    apart(ask, large, QUERIES["leaderboard"])
    for name, query in QUERIES.items():
        took, memory = apart(by_the_ledger, large, query, 5)
        print(
            f"{name} at 10M: {took:.2f} s, {took / at_1m[name]:.1f}x that at 1M (target 12), in {memory:.2f} GiB (3)."
        )
    warm, fresh = after_new_events(large, checkout)
    print(f"After 1,000 new events at 10M: {fresh:.2f} s against {warm:.2f} s, so {fresh / warm:.2f}x (target 1.2).")
    small, big = (look_ups(folder / f"{size}.db", size) for size in (sizes[0], sizes[-1]))
    for name, before, after in zip(("Cache look-up", "ledger show"), small, big, strict=True):
        print(
            f"{name}: {before * 1e3:.2f} ms at 100,000 and {after * 1e3:.2f} ms at 10M, so {after / before:.2f}x (2)."
        )


def start_up(path):
    ours, theirs = [], []
    for _ in range(15):
        ours.append(seconds(lambda: command(LEDGER, "sql", "select 1", "--ledger", path), 1))
        theirs.append(seconds(lambda: command(sys.executable, "-c", "import sqlalchemy, duckdb, pyarrow"), 1))
    ours, theirs = median(ours), median(theirs)
    print(f"select 1: {ours:.3f} s. The three imports: {theirs:.3f} s, so {ours / theirs:.2f}x (target 1.5).")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--up-to", type=int, choices=SIZES[1:], default=SIZES[-1])
    parser.add_argument("--build-only", action="store_true")
    given = parser.parse_args()
    kernels, sizes = workload.kernels_in(given.checkout), [size for size in SIZES if size <= given.up_to]
    given.folder.mkdir(parents=True, exist_ok=True)
    build(kernels, given.folder, sizes)
    if not given.build_only:
        appends.measure(kernels, given.folder)
        start_up(given.folder / f"{sizes[0]}.db")
        queries(given.folder, sizes, given.checkout)


if __name__ == "__main__":
    main()
