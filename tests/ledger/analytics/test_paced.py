import os

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ledger.analytics import paced


@pytest.mark.parametrize(("descriptors", "kind"), [(2**20, pa.OSFile), (0, pa.BufferReader)])
def test_a_held_file_is_read_whole_after_it_is_removed(tmp_path, monkeypatch, descriptors, kind):
    monkeypatch.setattr(os, "sysconf", lambda name: descriptors)
    (path := tmp_path / "file").write_bytes(content := bytes(range(251)) * 10_000)
    file = paced.held(path)
    path.unlink()
    assert type(file) is kind
    assert b"".join(paced.chunks_of(file)) == content


@pytest.fixture
def db(tmp_path, monkeypatch):
    """The table `t` has 300 rows in files and 10 in memory. `decoded` grows with each piece that is read."""
    monkeypatch.setattr(paced, "_SMALL", 0)
    table, decoded, in_threads = pa.table({"n": range(310), "other": range(310)}), [], paced.in_threads
    monkeypatch.setattr(
        paced, "in_threads", lambda read, *rest: in_threads(lambda piece: decoded.append(1) or read(piece), *rest)
    )

    def connect():
        for start in (0, 100, 200):
            pq.write_table(table.slice(start, 100), tmp_path / f"{start}.parquet", row_group_size=2)
        files = [paced.held(tmp_path / f"{start}.parquet") for start in (0, 100, 200)]
        connection = duckdb.connect()
        connection.register("t", paced.dataset_of(table.schema, files, [table.slice(300)]))
        return connection, decoded

    return connect


@pytest.mark.parametrize("descriptors", [2**20, 0])
def test_queries_scan_paced_files_in_order_and_more_than_once(db, monkeypatch, descriptors):
    monkeypatch.setattr(os, "sysconf", lambda name: descriptors)
    connection, decoded = db()
    assert connection.sql("SELECT n FROM t").fetchall() == [(n,) for n in range(310)]
    # DuckDB could come to scan a data set without asking it for its scanner.
    assert len(decoded) == 151
    joined = "SELECT count(*) FROM t a JOIN t b ON a.n = b.n + 1 WHERE b.other >= 150"
    assert connection.sql(joined).fetchall() == [(159,)]


def test_a_scan_stops_soon_after_its_limit_and_skips_what_a_filter_rules_out(db):
    connection, decoded = db()
    assert connection.sql("SELECT other FROM t WHERE n = 151").fetchall() == [(151,)]
    assert len(decoded) == 2
    assert connection.sql("SELECT n FROM t LIMIT 1").fetchall() == [(0,)]
    assert len(decoded) < 50
