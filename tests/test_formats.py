"""A ledger of each released format opens whole, and its views hold what they held.

Each folder in `formats` has a ledger with every type of event (the demo's scripted models, a resumed training run and
imports), and its seal and views. `python -m tests.test_formats LEDGER FOLDER` makes one for a new format.
"""

import json
import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ledger.analytics.connection import view_sources
from ledger.api import open_views
from ledger.cli.output import plain
from ledger.store import Store, schema
from ledger.store.verify import seal_at

FORMATS = Path(__file__).with_name("formats")
LENSES = {"as it ran": {}, "a lens": {"detectors": ["dataflow@1"], "policy": "default", "measurements": "latest"}}


def contents(url):
    store = Store(url)
    lenses = {name: open_views(store, **lens) for name, lens in LENSES.items()}
    found = {
        name: {view: plain(views.rows(f"FROM {view}")) for view in view_sources()} for name, views in lenses.items()
    }
    store.close()
    return found


def comparable(rows, columns):
    """A later release may add columns, and add up floats in another order."""
    text = (json.dumps([row[column] for column in columns]) for row in rows)
    return sorted(json.dumps(json.loads(row, parse_float=lambda x: round(float(x), 7) + 0)) for row in text)


@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_a_ledger_of_each_format_opens_whole(revision, url, cli):
    Path("old.db").write_bytes(lzma.decompress((FORMATS / revision / "ledger.db.xz").read_bytes()))
    expected = json.loads(lzma.decompress((FORMATS / revision / "expected.json.xz").read_bytes()))
    assert cli("migrate", "--ledger", "old.db").status == 0
    place = "old.db" if url.endswith(".db") else url
    assert place == "old.db" or cli("copy", "old.db", place).status == 0
    assert cli("verify", "--seal", expected.pop("seal"), "--ledger", place).status == 0
    found = contents(place)
    for lens, views in expected.items():
        for view, rows in views.items():
            columns = list(rows[0]) if rows else []
            assert comparable(found[lens][view], columns) == comparable(rows, columns), (lens, view)
    assert cli("void", "first", "--ledger", place).status == 0


if __name__ == "__main__":
    source, folder = Store(sys.argv[1]), Path(sys.argv[2])
    recorded = {"seal": seal_at(source, source.head()), **contents(sys.argv[1])}
    (folder / "expected.json.xz").write_bytes(lzma.compress(json.dumps(recorded).encode()))
    with closing(sqlite3.connect(sys.argv[1])) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (folder / "ledger.db.xz").write_bytes(lzma.compress(Path(sys.argv[1]).read_bytes()))
