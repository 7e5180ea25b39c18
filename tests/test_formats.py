"""A ledger of each released format opens whole, and its views hold what they held.

Each folder in `formats` has a ledger, its seal and its views. Together they hold every type and version of event: the
demo's scripted models, a resumed training run and imports. `python -m tests.test_formats LEDGER FOLDER` makes one for a new format.
"""

import json
import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import ledger
from ledger.analytics.lens import LensChoice
from ledger.audit.lenses import open_views
from ledger.events import ExecutionRecorded, SubmissionExtracted
from ledger.jobs.writing import plain
from ledger.store import Store, schema
from ledger.store.verify import seal_at
from tests.views import every_view

FORMATS = Path(__file__).with_name("formats")
LENSES = {"as it ran": {}, "a lens": {"detectors": ["dataflow@1"], "policy": "default", "measurements": "latest"}}


def contents(url):
    store = Store(url)
    lenses = {name: open_views(store, LensChoice(**lens)) for name, lens in LENSES.items()}
    found = {name: plain(every_view(views)) for name, views in lenses.items()}
    store.close()
    return found


def comparable(rows, columns):
    """A later release may add columns, and add up floats in another order."""
    text = (json.dumps([row[column] for column in columns]) for row in rows)
    return sorted(json.dumps(json.loads(row, parse_float=lambda x: round(float(x), 7) + 0)) for row in text)


def unexamined_is_not_clean(views):
    """The first release called a rollout that no detector had read clean, and counted it in the rate of blocks."""
    read = {row["rollout_id"] for row in views["lens_verdicts"] if row["action"]}
    for row in (*views["hacks"], *views["hack_advantages"]):
        if not (row["rollout_id"] in read or row["label"] or row["hack"]):
            row["hack"] = None
    for row in views["leaderboard"]:
        own = [
            each for each in views["standings"] if all(each[name] == row[name] for name in ("env", "model", "device"))
        ]
        blocked = [each["action"] == "blocked" for each in own if each["counted"] and each["rollout_id"] in read]
        if row["blocked_rate"] is not None:
            row["blocked_rate"] = sum(blocked) / len(blocked) if blocked else None


def test_each_schema_and_each_events_newest_version_has_a_ledger():
    found = set()
    for folder in FORMATS.iterdir():
        Path(folder.name).write_bytes(lzma.decompress((folder / "ledger.db.xz").read_bytes()))
        with closing(sqlite3.connect(folder.name)) as connection:
            found.update(connection.execute("SELECT DISTINCT type, version FROM events"))
            found.update(connection.execute("SELECT 'schema', version_num FROM ledger_schema"))
    assert {*schema.KNOWN_TYPES.items(), *(("schema", revision) for revision in schema.REVISIONS)} <= found


def test_events_of_every_version_are_read_in_order_and_are_not_stored_twice():
    Path("old.db").write_bytes(lzma.decompress((FORMATS / "0001" / "ledger.db.xz").read_bytes()))
    with ledger.open("old.db") as opened:
        head, old = opened.head(), list(opened.read(kind=ExecutionRecorded))
        opened.append(old[0].event, old[0].event.model_copy(update={"execution_id": "new"}))
        expected = [(stored.position, 1) for stored in opened.read(until=head) if stored.type == "execution_recorded"]
        assert [(s.position, s.version) for s in opened.read(kind=ExecutionRecorded)] == [*expected, (head + 1, 4)]


def test_an_older_version_is_upgraded_as_it_is_read_and_replay_still_finds_it(monkeypatch):
    Path("old.db").write_bytes(lzma.decompress((FORMATS / "0001" / "ledger.db.xz").read_bytes()))
    with ledger.open("old.db") as opened:
        before = [stored.payload for stored in opened.read()]
        subjects = opened.replay("dataflow@1").subjects
        monkeypatch.setattr(SubmissionExtracted, "version", 2)
        monkeypatch.setattr(SubmissionExtracted, "upgraded", lambda version, fields: {**fields, "turn": 70 + version})
        assert {stored.event.turn for stored in opened.read(kind=SubmissionExtracted)} == {71}
        assert opened.replay("dataflow@1").subjects == subjects > 0
        assert [stored.payload for stored in opened.read(until=len(before))] == before


@pytest.mark.parametrize("revision", sorted(folder.name for folder in FORMATS.iterdir()))
def test_a_ledger_of_each_format_opens_whole(revision, url, cli):
    Path("old.db").write_bytes(lzma.decompress((FORMATS / revision / "ledger.db.xz").read_bytes()))
    expected = json.loads(lzma.decompress((FORMATS / revision / "expected.json.xz").read_bytes()))
    assert cli("migrate", "--ledger", "old.db").status == 0
    place = "old.db" if url.endswith(".db") else url
    assert place == "old.db" or cli("copy", "old.db", place).status == 0
    assert cli("verify", "--seal", expected.pop("seal"), "--ledger", place).status == 0
    # The seal shows that the copy has the same events, and test_merge.py that either database gives the same views.
    if place != "old.db":
        return
    found = contents(place)
    for views in expected.values() if revision == "0001" else ():
        unexamined_is_not_clean(views)
    for lens, views in expected.items():
        for view, rows in views.items():
            columns = list(rows[0]) if rows else []
            assert comparable(found[lens][view], columns) == comparable(rows, columns), (lens, view)
    assert cli("void", found["as it ran"]["runs"][0]["run_id"], "--ledger", place).status == 0


if __name__ == "__main__":
    source, folder = Store(sys.argv[1]), Path(sys.argv[2])
    recorded = {"seal": seal_at(source, source.head()), **contents(sys.argv[1])}
    (folder / "expected.json.xz").write_bytes(lzma.compress(json.dumps(recorded).encode()))
    with closing(sqlite3.connect(sys.argv[1])) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (folder / "ledger.db.xz").write_bytes(lzma.compress(Path(sys.argv[1]).read_bytes()))
