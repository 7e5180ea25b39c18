"""Every view that a release had, and `select 1`, timed by turns under that release and under this checkout.

python benchmarks/release.py LEDGER [COMMIT] [DETECTOR...]

LEDGER is a SQLite ledger that the release can read. A query's time is in a process that has asked it before, and
includes opening the ledger and making the views. A command's time is that of the whole process.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

ROOT = Path(__file__).parents[1]
COMMAND = "from ledger.cli.main import main; main()"
# Runs `ledger sql` once for each line, and answers with the seconds that it took.
SERVER = """
import contextlib, io, sys, time
from ledger.cli.main import main
for line in sys.stdin:
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(["sql", line, *sys.argv[1:]])
    print(time.perf_counter() - started, flush=True)
"""


class Side:
    def __init__(self, source, ledger, copy, lens):
        self._environment = {**os.environ, "PYTHONPATH": f"{source}:{source}/envs"}
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self._flags = ["--ledger", str(shutil.copy(ledger, copy)), "--format", "json", *lens]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._server = subprocess.Popen([sys.executable, "-Pc", SERVER, *self._flags], env=self._environment, **pipes)

    def query(self, sql):
        print(sql, file=self._server.stdin)
        return float(self._server.stdout.readline())

    def command(self, *words):
        started = time.perf_counter()
        command = [sys.executable, "-Pc", COMMAND, *words, *self._flags[: 4 if "select 1" in words else None]]
        subprocess.run(command, env=self._environment, check=True, capture_output=True)
        return time.perf_counter() - started


def by_turns(sides, repeats, measure):
    """The release's median, and this checkout's. The first round is not counted."""
    rounds = [[measure(side) for side in sides] for _ in range(repeats + 1)]
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def main(ledger, commit="1d7e508", *detectors):
    lens = [word for each in detectors for word in ("--detector", each)]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        sides = [Side(source, ledger, f"{folder}/{n}.db", lens) for n, source in enumerate((folder, ROOT))]
        ratios = {}
        for view in sorted(path.stem for path in Path(folder).glob("ledger/analytics/views/*.sql")):
            # Text is read from the store by code that both share, and would hide any difference.
            columns = "COLUMNS(lambda c: c NOT IN ('payload', 'text', 'content', 'code', 'reference'))"
            sql = f"SELECT max(hash({columns})) FROM {view}"
            then, now = by_turns(sides, 3, lambda side, sql=sql: side.query(sql))
            ratios[view] = now / then
            print(f"{view}: {now:.3f} s against {then:.3f} s, {now / then:.2f}x", flush=True)
        slower = {view: round(ratio, 2) for view, ratio in ratios.items() if ratio > 1}
        print(f"Geometric mean {geometric_mean(ratios.values()):.2f}x. Slower: {slower or 'none'}")
        asked = ("select 1", "FROM runs", "FROM leaderboard", "SELECT count(hack) FROM hacks", "FROM gpu_usage")
        for words in (*(("sql", sql) for sql in asked), ("runs",), ("diff",)):
            then, now = by_turns(sides, 5, lambda side, words=words: side.command(*words))
            print(f"ledger {' '.join(words)}: {now:.3f} s against {then:.3f} s, {now / then:.2f}x", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
