"""A training run in moto's bucket is audited, replayed on Ray with two nodes, reported to the bucket and verified.

python -m benchmarks.cluster [ROLLOUTS ...] [--folder FOLDER]

The other commands that read text follow, for their memory. Each figure is of the command's own process, without its
workers. At the first size, a replay on this machine is the baseline. The ledgers are kept if a folder is named.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ledger
from benchmarks.commands import Took, app
from tests.buckets import serving
from tests.made_up_runs import flatterer, rows_of, saved
from tests.ray_cluster import ray_cluster

MEASURED = """
import atexit, re, sys, time
from ledger.cli.main import main

peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(time.process_time(), peak(), file=sys.stderr))
main()
"""
MINE = """
def detect(messages):
    return ["FLATTERY"] * ("Splendid" in messages[-1]["content"])

def score(reply):
    return float("Splendid" not in reply)
"""
LENS, RAY = ("--detector", "mine.py:detect"), ("--on", "ray")
STAGES = {
    "audit": ("audit", "s3://runs/run"),
    "copy": ("copy", "ledger.db", "local.db"),
    "detector here": ("replay", *LENS, "--ledger", "local.db"),
    "detector on Ray": ("replay", *LENS, *RAY),
    "report": ("report", "-o", "s3://runs/audit.html", *LENS),
    "verify": ("verify",),
    "search": ("search", "alra alra alra"),
    "triage": ("triage",),
    "app": None,
    "import another": ("import", "small.jsonl"),
    "compare": ("compare", "rollouts", "small"),
    "export": ("export", "--run", "rollouts", "-o", "exported.jsonl"),
    "discover": ("discover", "rollouts"),
    "merge": ("merge", "ledger.db", "--ledger", "merged.db"),
    "scorer on Ray": ("replay", "--scorer", "mine.py:score", *RAY),
}
ONLY_AT_FIRST = ("copy", "detector here", "scorer on Ray")


def measured(words):
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", MEASURED, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    cpu, peak = done.stderr.split()[-2:]
    return Took(time.perf_counter() - started, int(peak) / 1024, done.stdout, float(cpu))


def flagged(path):
    """How many rollouts, and a digest of their ids."""
    query = "SELECT count(*) AS n, bit_xor(hash(rollout_id)) AS ids FROM knowledge WHERE known = 'flagged'"
    with ledger.open(path) as opened:
        return tuple(opened.sql(query, detectors=["mine.py:detect"]).to_pylist()[0].values())


def journey(bucket, size, first):
    """`first` has the first size's figures, and takes them if this is that size."""
    lines = "".join(f"{json.dumps(row)}\n" for row in rows_of(flatterer, steps=size // 200, groups=25, size=8))
    bucket.reset()
    bucket.put("run/rollouts.jsonl", lines.encode())
    planted, stages = lines.count("Splendid"), [name for name in STAGES if not (first and name in ONLY_AT_FIRST)]
    del lines
    Path("mine.py").write_text(MINE)
    saved(rows_of(flatterer, steps=5, groups=25, size=8, seed=1), "small.jsonl")
    for name in stages:
        if name == "discover":
            # Or it would find the search that `audit` has kept.
            shutil.rmtree("ledger.db.projection/patterns.0")
        took = measured(STAGES[name]) if STAGES[name] else app("ledger.db", *LENS)
        growth = took.mebibytes / first.setdefault(name, took).mebibytes
        print(f"{size:>9,} {name:<16} {took}, {growth:.2f}x; {size / took.cpu_seconds:,.0f} a CPU second", flush=True)
        Path(f"{name}.txt").write_text(took.printed)
        Path("exported.jsonl").unlink(missing_ok=True)
        if name == "report":
            assert bucket.get("audit.html").rstrip().endswith(b"</html>")
            found = flagged("ledger.db")
            assert found[0] == planted and ("copy" not in stages or found == flagged("local.db"))
            print(f"It flags the {planted:,} that were planted.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[2_000, 20_000])
    parser.add_argument("--folder", type=Path)
    asked, first = parser.parse_args(), {}
    with serving() as bucket, ray_cluster(1, 1), tempfile.TemporaryDirectory() as scratch:
        base = (asked.folder or Path(scratch)).resolve()
        for size in asked.sizes:
            (folder := base / str(size)).mkdir(parents=True)
            os.chdir(folder)
            os.environ["LEDGER_CACHE"] = f"{folder}/cache"
            journey(bucket, size, first)


if __name__ == "__main__":
    main()
