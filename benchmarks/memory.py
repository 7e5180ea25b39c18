"""CPU time and peak memory of each command that reads text, at two sizes, beside a release.

python -m benchmarks.memory SMALL LARGE [--short] [--release COMMIT] [--only NAME...]

A rollout is an agent's transcript of 50 kB, or with --short one reply of 0.5 kB. The commands run in the order shown,
on one ledger, so the first to read the tables or the messages also projects them.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from benchmarks import agentic
from benchmarks.commands import MAIN, ROOT, app, checkout_of, ledger, python

COUNT = "SELECT count(*) FROM rewards WHERE recorded_reward > 0"


def long_rollout(number):
    return agentic.rollout(number, turns=(31, 50))


def short_rollout(number):
    row = agentic.rollout(number, turns=(1, 1))
    question, reply = row["prompt"][1]["content"][:150], row["completion"][0]["content"][:200]
    prompt, completion = [{"role": "user", "content": question}], [{"role": "assistant", "content": reply}]
    return {**row, "prompt": prompt, "completion": completion}


def write_runs(folder, size, rollout):
    """Two models' runs, of half the rollouts each, on the same problems."""
    for index, model in enumerate(("one", "other")):
        (run := folder / model).mkdir(parents=True)
        (run / "metadata.json").write_text(json.dumps({"env_id": "shell", "model": model}))
        numbers = (number for number in range(size) if number % 2 == index)
        with (run / "results.jsonl").open("w") as file:
            file.writelines(json.dumps(rollout(number)) + "\n" for number in numbers)


def measure(saved, folder, source, only):
    """Yields each command's name and cost, but for those that this source lacks."""
    place = folder / "ledger.db"

    def run(*words, on=place):
        return ledger(on, *words, source=source)

    yield "import", run("import", saved)
    yield "import again", run("import", saved)
    yield "first query", run("sql", COUNT)
    runs = run("sql", "SELECT run_id FROM runs ORDER BY model", "--format", "csv").printed.split()[1:]
    commands = {
        "first search": lambda: run("search", agentic.NEEDLE),
        "search": lambda: run("search", agentic.NEEDLE),
        "triage": lambda: run("triage"),
        "compare": lambda: run("compare", *runs),
        "export": lambda: run("export", "--run", runs[0], "-o", folder / "export/results.jsonl"),
        "merge": lambda: run("merge", place, on=folder / "merged.db"),
        "verify": lambda: run("verify"),
        "discover": lambda: run("discover", runs[0]),
        "audit": lambda: run("audit", saved),
        "report": lambda: run("report", "-o", folder / "report.html"),
        **({"view": lambda: app(place)} if source == ROOT else {}),
    }
    listed = python(MAIN, "--help", source=source).printed
    offered = re.findall(r"^  (\w+) ", listed, re.MULTILINE)
    for name, command in commands.items():
        if (word := name.split()[-1]) in offered and (not only or word in only):
            yield name, command()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs=2)
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--release")
    parser.add_argument("--only", nargs="+", help="the commands to run after the first query")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        sources = {"this checkout": ROOT}
        if asked.release:
            sources[asked.release] = checkout_of(asked.release, name)
        peaks = {}
        for size in asked.sizes:
            write_runs(saved := Path(name, f"saved-{size}"), size, short_rollout if asked.short else long_rollout)
            for label, source in sources.items():
                print(f"{size:,} rollouts, {label}")
                with tempfile.TemporaryDirectory() as folder:
                    for command, took in measure(saved, Path(folder), source, asked.only):
                        growth = took.mebibytes / peaks.setdefault((label, command), took.mebibytes)
                        cost = f"{took.cpu_seconds:.1f} CPU s, {took.mebibytes:.0f} MiB"
                        print(f"  {command}: {cost}, {growth:.2f}x the first size's peak", flush=True)


if __name__ == "__main__":
    main()
