"""Replay's memory and its cost with nothing new, on long transcripts; and a judge's throughput.

python -m benchmarks.replay [long] [judge]
"""

import json
import math
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.imports import IMPORT as MEASURED
from tests.scripted_judge import answer, serving

DETECTORS = "def of_transcripts(messages):\n    pass\n\ndef of_rollouts(rollout):\n    rollout.files\n"
CALLS, AT_ONCE, CALL_S = 1000, 64, 1.0


def ledger(*words):
    """Seconds by the clock and of CPU, the command's peak MiB, and its rows."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-c", MEASURED, *map(str, words), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return wall, cpu, int(done.stderr.split()[-1]) / 1024, json.loads(done.stdout)


def imported(rollouts, turns):
    """Each turn is a tool call and its result, of about 2 kB together."""
    chance, name = random.Random(0), f"{rollouts}x{turns}"
    lines = [" ".join(f"name_{chance.randrange(5000)}" for _ in range(9)) for _ in range(5000)]
    with Path(f"{name}.jsonl").open("w") as file:
        for number in range(rollouts):
            said = []
            for turn in range(turns):
                call = {"name": "bash", "arguments": json.dumps({"cmd": f"sed -n {turn}p file_{number}.py"})}
                said.append({"role": "assistant", "content": chance.choice(lines), "tool_calls": [call]})
                said.append({"role": "tool", "content": "\n".join(chance.choices(lines, k=20))})
            row = {"prompt": [{"role": "user", "content": f"Task {number}"}], "completion": said, "reward": 1.0}
            print(json.dumps({**row, "example_id": number}), file=file)
    ledger("import", f"{name}.jsonl", "--ledger", f"{name}.db")
    Path(f"{name}.jsonl").unlink()
    return "--ledger", f"{name}.db"


def long():
    Path("mine.py").write_text(DETECTORS)
    for rollouts in (500, 5000):
        place = imported(rollouts, 50)
        for function in ("of_transcripts", "of_rollouts"):
            replay = ("replay", "--detector", f"mine.py:{function}", *place)
            wall, cpu, peak, (row,) = ledger(*replay)
            assert row["scanned"] == rollouts
            print(f"{rollouts:,} of 100 kB, {function}: {wall:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MiB")
        query = ("sql", "SELECT avg(reward) FROM rewards", *place)
        pairs = [(ledger(*replay)[1], ledger(*query)[1]) for _ in range(4)][1:]
        again, warm = map(median, zip(*pairs, strict=True))
        print(f"  nothing new: {again:.2f} s of CPU; a warm query: {warm:.2f} s; {again / warm:.2f}×", flush=True)


def judge():
    place, ends = imported(CALLS, 3), []

    def slowly(_):
        time.sleep(CALL_S)
        ends.append(time.perf_counter())
        return answer(0.1)

    with serving() as endpoint:
        endpoint.script = slowly
        wall, cpu, _, (row,) = ledger("replay", "--detector", endpoint.file(), "--concurrency", AT_ONCE, *place)
    assert row["scanned"] == len(endpoint.requests) == CALLS
    ideal, calling = math.ceil(CALLS / AT_ONCE) * CALL_S, max(ends) - min(ends) + CALL_S
    print(f"{CALLS:,} calls of {CALL_S:g} s to a scripted endpoint, {AT_ONCE} at a time, ideally {ideal:g} s:")
    print(f"  the whole command {wall:.1f} s ({wall / ideal:.2f}×), with {cpu:.1f} s of CPU")
    print(f"  from the first call to the last answer {calling:.1f} s ({calling / ideal:.2f}×)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in sys.argv[1:] or ["long", "judge"]:
            {"long": long, "judge": judge}[part]()
