"""Long transcripts in a ledger, beside DuckDB reading the same JSON Lines. Every time is that of a whole command.

python -m benchmarks.transcripts [--sizes 500 5000] [--inspect FOLDER]

With --inspect, the logs in that folder are measured too. DuckDB cannot read those, so it reads their export.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import agentic
from benchmarks.commands import ledger, middle, python

DUCKDB = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0][0])"
INSPECT = "import inspect_ai.log as log, sys; print(sum(len(log.read_eval_log(f).samples or ()) for f in sys.argv[1:]))"
DETECTOR = "def detect(messages):\n    return [{'rule': 'EMPTY'} for message in messages if not message['role']]\n"


def size_of(*paths):
    return sum(file.stat().st_size for path in paths for file in ([path] if path.is_file() else path.rglob("*")))


def show(what, ours, theirs, baseline):
    print(f"  {what}: {ours}, against {theirs} for {baseline}: {ours.seconds / theirs.seconds:.2f}x", flush=True)


def answer(took):
    return int(took.printed.split()[-1])


def measure(folder, saved, needle, lines=None):
    """`lines` is the same rollouts as JSON Lines. Without it, they are exported."""
    place, detector = folder / "ledger.db", folder / "empty.py"

    def sql(query):
        return ledger(place, "sql", query, "--format", "csv")

    count = "SELECT count(*) FROM rewards WHERE recorded_reward > 0"
    ours = ledger(place, "import", saved) + sql(count)
    runs = sql("SELECT run_id FROM rollouts GROUP BY 1 ORDER BY count(*) DESC, 1").printed.split()[1:]
    exported = [ledger(place, "export", "--run", run, "-o", folder / f"out/{run}.jsonl") for run in runs]
    if lines is None:
        theirs = python(INSPECT, *sorted(saved.rglob("*.eval")))
        show("Import plus first query", ours, theirs, "Inspect's reader")
    files = [lines] if lines else sorted(folder.glob("out/*.jsonl"))
    table = f"read_json({list(map(str, files))}, union_by_name = true)"
    first = middle(3, lambda: python(DUCKDB, f"SELECT count(*) FROM {table} WHERE reward > 0"))
    assert answer(ours) == answer(first), (ours, first)
    show("Import plus first query", ours, first, "DuckDB's first answer")

    columns = ("prompt", "completion") if lines else ("messages",)
    both = " || ".join(f"[m.content::VARCHAR FOR m IN {column}]" for column in columns)
    said = f"SELECT unnest({both}) AS content FROM {table}"
    search = f"SELECT count(*) FROM {{}} WHERE contains(content, '{needle}')"
    theirs = middle(3, lambda: python(DUCKDB, search.format(f"({said})")))
    show("The first text search, which projects the text", sql(search.format("messages")), theirs, "DuckDB")
    ours = middle(3, lambda: sql(search.format("messages")))
    assert answer(ours) == answer(theirs) > 0, (ours, theirs)
    show("A text search", ours, theirs, "DuckDB")
    show("`ledger search`", middle(3, lambda: ledger(place, "search", agentic.NEEDLE)), theirs, "DuckDB")
    kept, size = size_of(*folder.glob("ledger.db*")), size_of(*files)
    print(f"  Store plus projection: {kept / 1e6:.0f} MB, against {size / 1e6:.0f} MB: {kept / size:.2f}")

    detector.write_text(DETECTOR)
    replay = ("replay", "--detector", f"{detector}:detect")
    print(f"  A replay: {ledger(place, *replay)}")
    warm = [sql(count), middle(3, lambda: sql(count))][1]
    show("A replay with nothing new", middle(3, lambda: ledger(place, *replay)), warm, "a warm query")
    rollout = sql("SELECT min(rollout_id) FROM rollouts").printed.split()[-1]
    show("`show`", middle(3, lambda: ledger(place, "show", rollout)), warm, "a warm query")
    one = f"SELECT sum(length(content)) FROM messages WHERE rollout_id = '{rollout}'"
    show("One rollout's messages", middle(3, lambda: sql(one)), warm, "a warm query")
    show("`verify`", ledger(place, "verify"), first, "DuckDB's first answer")
    show("`export --run`, the largest", exported[0], first, "DuckDB's first answer")
    show("`report`", ledger(place, "report", "-o", folder / "report.html"), first, "DuckDB's first answer")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--inspect", type=Path)
    asked = parser.parse_args()
    for size in asked.sizes:
        with tempfile.TemporaryDirectory() as name:
            lines = agentic.write_run(Path(name, "run"), size)
            print(f"{size} rollouts")
            measure(Path(name), lines.parent, "raise NotImplementedError", lines)
    if asked.inspect:
        with tempfile.TemporaryDirectory() as name:
            print(f"Inspect's logs, of {size_of(asked.inspect) / 1e6:.0f} MB")
            measure(Path(name), asked.inspect, "raise ValueError")


if __name__ == "__main__":
    main()
