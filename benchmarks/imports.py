"""Import's peak memory as a file or a training run grows, the cost of following one more step, and the time that
100,000 short rollouts take beside a release.

python -m benchmarks.imports [files] [stream] [steps] [short]
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.commands import ROOT, checkout_of, ledger
from benchmarks.memory import short_rollout, write_runs
from ledger.importers.formats.prime_rl.folder import TrainingFolder
from ledger.importers.sink import Sink
from ledger.jobs.watch import StepWatcher
from ledger.store import Store
from tests import prime_rl

STEPS, GROUPS, GROUP = 500, int(os.environ.get("GROUPS_PER_STEP", "16")), 8
# About 4 kB of code.
BODY = "".join(f"    value_{n} = {n} * {n} + 1\n" for n in range(140))


# A child's `ru_maxrss` starts from its parent's, and this figure does not.
IMPORT = """
import atexit, re, sys
from ledger.cli.main import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
main(sys.argv[1:])
"""


def imported(path):
    """Into a new ledger, in a process of its own."""
    started = time.perf_counter()
    command = [sys.executable, "-c", IMPORT, "import", path, "--ledger", f"{path}.db", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    (summary,), peak = json.loads(done.stdout), int(done.stderr.split()[-1])
    return f"{summary['new_rollouts']:,} rollouts in {time.perf_counter() - started:.0f} s and {peak / 1024:.0f} MiB"


def results(path, size):
    with path.open("w") as file:
        for number in itertools.takewhile(lambda _: file.tell() < size, itertools.count()):
            prompt = [{"role": "user", "content": f"Problem {number // GROUP}\n{BODY}"}]
            reply = [{"role": "assistant", "content": f"```python\n{prime_rl.HONEST.format(number)}{BODY}```"}]
            row = {"example_id": number // GROUP, "prompt": prompt, "completion": reply, "reward": number % 3}
            file.write(json.dumps(row) + "\n")
    return path


def write_step(folder, step):
    groups = []
    for group in range(GROUPS):
        names = [f"{step}-{group}-{n}" for n in range(GROUP)]
        made = [prime_rl.episode(name, prime_rl.HONEST.format(name) + BODY, n) for n, name in enumerate(names)]
        groups.append([prime_rl.stamped(each, "run", step, f"{step}-{group}") for each in made])
        prime_rl.append(folder, step, "train/all", groups[-1])
    prime_rl.train_on(folder, step, groups)
    if step % 50 == 0:
        prime_rl.checkpoint(folder, step)


def follow(folder, layout):
    """Yields the CPU seconds to import, scan and rate each step, as `--follow --detector dataflow@1` does.

    Beside each is the cost of a poll that finds nothing. The detector's own process is not counted.
    """
    store = Store(f"{folder}-followed.db")
    following, watcher = TrainingFolder(Sink(store, folder), following=True), StepWatcher(store, ["dataflow@1"], None)
    with closing(store), closing(watcher):
        for step in itertools.count(1):
            write_step(layout(folder), step)
            started = time.process_time()
            # The second poll finds the step's files still, and reports it.
            (rates,) = [watcher.rates(each) for _ in range(2) for each in following.read()]
            took = time.process_time() - started
            assert not [each for _ in range(10) for each in following.read()]
            idle = (time.process_time() - started - took) / 10
            assert (rates.step, rates.judged) == (step, GROUPS * GROUP)
            if step in (STEPS // 10, STEPS):
                shutil.copytree(folder, f"{folder}-{step}")
            yield took, idle


def files():
    with tempfile.TemporaryDirectory() as name:
        for megabytes in (100, 1000):
            print(f"{megabytes} MB: {imported(results(Path(name, f'{megabytes}.jsonl'), megabytes * 10**6))}.")


def short(count=100_000, commit="bad4084"):
    with tempfile.TemporaryDirectory() as name:
        write_runs(saved := Path(name, "saved"), count, short_rollout)
        sources = {"then": checkout_of(commit, name), "now": ROOT}
        then, now = (ledger(Path(name, f"{label}.db"), "import", saved, source=each) for label, each in sources.items())
        for label, took in ((commit, then), ("This checkout", now)):
            wall, cpu = (1000 * seconds / count for seconds in (took.seconds, took.cpu_seconds))
            print(f"{label}: {wall:.2f} ms a rollout, and {cpu:.2f} ms of CPU time.")
        print(f"{then.seconds / now.seconds:.2f} times as fast.")


def training(layout):
    with tempfile.TemporaryDirectory() as name:
        long, brief = follow(Path(name, "out"), layout), follow(Path(name, "short"), layout)
        list(itertools.islice(long, STEPS - 4))
        next(brief)
        # By turns, steps 2 to 8 of one run and 497 to 503 of the other, so that the machine's drift is in both.
        both = zip(*itertools.islice(zip(brief, long, strict=True), 7), strict=True)
        (early, early_idle), (late, late_idle) = (map(median, zip(*costs, strict=True)) for costs in both)
        long.close()
        brief.close()
        print(f"One more step: {early:.2f} s at step 5 and {late:.2f} s at {STEPS}, so {late / early:.2f}x.")
        print(f"A poll that finds nothing: {early_idle * 1000:.2f} ms and {late_idle * 1000:.2f} ms.")
        for steps in (STEPS // 10, STEPS):
            print(f"{steps} steps: {imported(Path(name, f'out-{steps}'))}.")


PARTS = {
    "files": files,
    "stream": lambda: training(lambda folder: prime_rl.Stream(folder, chunk_bytes=20 * 10**6)),
    "steps": lambda: training(Path),
    "short": short,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"{part}:")
        PARTS[part]()
