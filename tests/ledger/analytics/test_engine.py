import logging
import tempfile
from pathlib import Path

import pytest

from ledger import InputError
from ledger.analytics import engine
from ledger.audit.lenses import open_views
from ledger.audit.selection import ordered
from tests.book import Try

# About 60 MB of distinct text.
DISTINCT = "SELECT count(*) AS n FROM (SELECT DISTINCT repeat(n::VARCHAR, 30) FROM range(300000) t(n))"


@pytest.fixture
def views(book, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(engine, "_MIB_A_THREAD", (16, 400))
    monkeypatch.setattr(engine, "_MOST_THREADS", 2)
    monkeypatch.setattr(engine, "_FEW_EVENTS", 0)
    book.run()
    book.rollout("r", Try("code", 2))
    return lambda: open_views(book.ledger._store)


def test_our_own_tables_spill_to_a_private_folder_that_goes_with_the_views(views):
    opened = views()
    opened._engine(spills=True)._execute("CREATE TABLE t AS SELECT repeat(n::VARCHAR, 30) FROM range(300000) t(n)")
    (folder,) = Path("scratch").iterdir()
    assert (folder.stat().st_mode & 0o777, any(folder.iterdir())) == (0o700, True)
    assert opened.rows("SELECT count(*) AS n FROM t") == [{"n": 300_000}]
    del opened
    assert not any(Path("scratch").iterdir())


def test_a_query_that_cannot_spill_starts_again_with_more_memory(views, caplog):
    caplog.set_level(logging.DEBUG, "ledger")
    joined = "SELECT len(string_agg(repeat('x', 100), '')) AS n FROM range(500000)"
    late = f"SELECT n FROM range(40000) t(n) UNION ALL ({joined})"
    assert views().read(late).read_all()["n"].to_pylist() == [*range(40_000), 50_000_000]
    assert "needs more than 32MiB" in caplog.text


def test_a_users_sql_cannot_reach_the_folder_that_our_own_queries_spill_to(views):
    opened = views()
    assert opened.rows(DISTINCT) == [{"n": 300_000}]
    (folder,) = Path("scratch").resolve().iterdir()
    for statement in (f"WITH c AS (COPY (SELECT 1) TO '{folder}/out.csv') SELECT 1", f"FROM glob('{folder}/*')"):
        with pytest.raises(InputError, match="disabled by configuration"):
            opened.query(statement).read_all()
    assert not (folder / "out.csv").exists()


@pytest.mark.parametrize(
    "words", [("sql",), ("export",), ("report", "--rollouts"), ("view",)], ids=lambda words: words[0]
)
def test_wherever_a_user_gives_sql_it_runs_where_there_is_no_such_folder(views, cli, words):
    told = "error('in ' || len(current_setting('allowed_directories')) || ' folders')"
    if words == ("view",):
        with pytest.raises(InputError, match="in 0 folders"):
            ordered(views(), (("where", f"(SELECT {told})::BOOLEAN"),))
    else:
        assert "in 0 folders" in cli(*words, f"SELECT {told} AS rollout_id").err
