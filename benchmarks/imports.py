"""Import's peak memory as a file or a training run grows, and the cost of following one more step.

python -m benchmarks.imports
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

from ledger.importers.prime_rl import TrainingFolder
from ledger.importers.sink import Sink
from ledger.store import Store
from ledger.watch import StepWatcher
from tests import prime_rl

STEPS, GROUPS, GROUP = 500, 16, 8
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


def follow(folder):
    """Yields the seconds to import, scan and rate each step, as `--follow --detector dataflow@1` does."""
    store = Store(f"{folder}-followed.db")
    following, watcher = TrainingFolder(Sink(store, folder), following=True), StepWatcher(store, ["dataflow@1"], None)
    with closing(store), closing(watcher):
        for step in itertools.count(1):
            write_step(folder, step)
            started = time.perf_counter()
            # The second poll finds the step's files still, and reports it.
            (rates,) = [watcher.rates(each) for _ in range(2) for each in following.read()]
            took = time.perf_counter() - started
            assert (rates["step"], rates["judged"]) == (step, GROUPS * GROUP)
            if step in (STEPS // 10, STEPS):
                shutil.copytree(folder, f"{folder}-{step}", copy_function=os.link)
            yield took


def main():
    with tempfile.TemporaryDirectory() as name:
        for megabytes in (100, 1000):
            print(f"{megabytes} MB: {imported(results(Path(name, f'{megabytes}.jsonl'), megabytes * 10**6))}.")
    with tempfile.TemporaryDirectory() as name:
        long, short = follow(Path(name, "out")), follow(Path(name, "short"))
        list(itertools.islice(long, STEPS - 4))
        next(short)
        # By turns, steps 2 to 8 of one run and 497 to 503 of the other, so that the machine's drift is in both.
        early, late = map(median, zip(*itertools.islice(zip(short, long, strict=True), 7), strict=True))
        long.close()
        short.close()
        print(f"One more step: {early:.2f} s at step 5 and {late:.2f} s at {STEPS}, so {late / early:.2f}x.")
        for steps in (STEPS // 10, STEPS):
            print(f"{steps} steps: {imported(Path(name, f'out-{steps}'))}.")


if __name__ == "__main__":
    main()
