"""A long ledger is verified and projected in stretches, by other processes. Here the stretches are made short."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ledger import parallel
from ledger.analytics import projection
from ledger.parallel import in_processes
from ledger.store import verify
from ledger.transcripts import secrets
from tests.transcripts import agent_row, save_run


def test_answers_keep_their_order_and_an_error_is_raised_here():
    assert list(in_processes(abs, [-3, 2, -1])) == [3, 2, 1]
    with pytest.raises(ValueError, match="invalid literal"):
        list(in_processes(int, ["1", "x", "3"]))


def test_other_processes_project_what_this_one_would(cli, sql, monkeypatch):
    cli("import", save_run("run", [agent_row(str(n), n / 8) for n in range(40)]))
    monkeypatch.setattr(projection, "SEGMENT_SIZES", (64, 16, 8))
    monkeypatch.setattr(projection, "_WORTH_PROCESSES", 64)
    built, build = [], projection.Projection._project
    monkeypatch.setattr(projection.Projection, "_project", lambda self, *span: built.append(span) or build(self, *span))
    projection.shutil.rmtree("ledger.db.projection", ignore_errors=True)
    assert sql("SELECT count(*), sum(reward) FROM rewards") == [(40, 97.5)]
    assert sql("SELECT count(*) FROM messages") == [(40 * 8,)]
    assert (set(built) == {(160, 162)}) == (len(os.sched_getaffinity(0)) > 1)


@pytest.mark.parametrize(
    ("damage", "position"),
    [
        ("SELECT 1", None),
        ("DELETE FROM events WHERE position = 20", 20),
        ("UPDATE events SET hash = 'x' WHERE position = 20", 20),
        ("UPDATE events SET payload = '{}' WHERE position = 21", 21),
    ],
)
def test_damage_is_found_at_the_edge_of_a_stretch(cli, monkeypatch, damage, position):
    cli("import", save_run("run", [agent_row(str(n)) for n in range(9)]))
    with closing(sqlite3.connect("ledger.db", isolation_level=None)) as connection:
        guards = connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        connection.executescript(
            ";".join([*(f"DROP TRIGGER {name}" for name, _ in guards), damage, *(made for _, made in guards)])
        )
    monkeypatch.setattr(verify, "_STRETCH", 20)
    ran = cli("verify")
    assert (ran.status, f"damaged at position {position}" in ran.err) == ((1, True) if position else (0, False))


def test_a_long_import_and_export_give_what_short_ones_do(cli, monkeypatch):
    saved = save_run("run", [agent_row(str(n), n / 8) for n in range(40)])
    with Path(saved, "results.jsonl").open("a") as file:
        file.write("not a row\n")

    def round_trip(place):
        (summary,) = cli("import", saved, "--ledger", place, "--format", "json").json
        rows = cli("export", "--run", summary["run_id"], "--ledger", place).out.splitlines()
        return summary, [{**json.loads(row), "ledger_seal": None} for row in rows]

    here = round_trip("here.db")
    sent, submit = set(), parallel._submit
    monkeypatch.setattr(parallel, "_submit", lambda *given: sent.add(given[2]) or submit(*given))
    monkeypatch.setattr(parallel, "_STARTING_SECONDS", 0)
    monkeypatch.setattr("ledger.importers.tabular.drafts._BATCH_ROWS", 8)
    monkeypatch.setattr("ledger.jobs.export.results._BATCH", 8)
    assert round_trip("elsewhere.db") == here
    assert (here[0]["rejected"], len(here[1])) == (1, 40)
    # Drafting, encoding and exporting.
    assert len(sent) == 3 or len(os.sched_getaffinity(0)) == 1


def test_other_processes_keep_out_the_secrets_that_this_one_has_learnt(cli, monkeypatch):
    in_settings, in_an_error = "made1up2value3of4a5setting", "made1up2value3in4an5error"
    rows = [{"prompt": f"{n}?", "completion": [{"content": "a", "note": in_settings}], "reward": 1} for n in range(40)]
    rows[12]["error"] = {"password": in_an_error}
    for row in rows[13:]:
        row["answer"] = f"{in_settings} and {in_an_error}"
    rows[30]["info"] = {"url": "https://user:hunter2hunter2@example.invalid/"}
    saved = save_run("run", rows)
    Path(saved, "metadata.json").write_text(json.dumps({"env_id": "e", "env_args": {"api_key": in_settings}}))
    monkeypatch.setattr(secrets, "_known", secrets._Known())
    monkeypatch.setattr(parallel, "_STARTING_SECONDS", 0)
    monkeypatch.setattr("ledger.importers.tabular.drafts._BATCH_ROWS", 4)
    ran = cli("import", saved)
    stored = cli("sql", "SELECT text FROM texts", "--format", "csv").out
    assert [word in stored for word in (in_settings, in_an_error, "hunter2", "39?")] == [False, False, False, True]
    assert ran.err.count("reads [redacted: password]") == 1
