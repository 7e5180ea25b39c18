"""An erased text leaves the database's own files, on both databases."""

from pathlib import Path

import psycopg
import pytest

import ledger
from ledger.events import Blob
from tests.book import Book, Try
from tests.purges import as_sqlite_is_built_by_default, before_each_rewrite, interrupted_at_its_rewrite

# So short that it is stored as it is.
SECRET = "f3a9c1d07be24856"
HASH = Blob.of(SECRET).hash


def fill(url):
    with Book(url) as book:
        book.run()
        for number in range(20):
            book.rollout(f"r{number}", Try(SECRET if number == 10 else f"code {number}", 2))


def is_in_files(url):
    if url.endswith(".db"):
        files = [file for file in Path(url).parent.glob(f"{Path(url).name}*") if file.is_file()]
    else:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CHECKPOINT")
            where = "SELECT current_setting('data_directory'), pg_relation_filepath('blobs')"
            files = Path(*connection.execute(where).fetchone()).parent.iterdir()
    return any(SECRET.encode() in file.read_bytes() for file in files)


@pytest.fixture(autouse=True)
def freed_space_is_kept(monkeypatch):
    as_sqlite_is_built_by_default(monkeypatch)


@pytest.fixture
def owned(postgres):
    """A database's address for a superuser, and for the plain role that owns it and has filled it."""
    with psycopg.connect(url := postgres.new_database(), autocommit=True) as connection:
        name = connection.info.dbname
        connection.execute(f"CREATE ROLE {name} LOGIN; ALTER DATABASE {name} OWNER TO {name}")
    fill(as_owner := url.replace("ledger@", f"{name}@"))
    return url, as_owner


def test_postgresql_keeps_it_neither_in_a_page_nor_in_its_statistics(owned, cli):
    url, as_owner = owned
    sampled = "SELECT count(*) FROM pg_stats WHERE strpos(histogram_bounds::text, %s) > 0"
    with psycopg.connect(url, autocommit=True) as connection:
        # As autovacuum does.
        connection.execute("ANALYZE")
        assert (is_in_files(url), connection.execute(sampled, [SECRET.encode().hex()]).fetchone()) == (True, (1,))
        assert cli("redact", HASH, "--ledger", as_owner).status == 0
        assert (is_in_files(url), connection.execute(sampled, [SECRET.encode().hex()]).fetchone()) == (False, (0,))
    assert cli("verify", "--ledger", url).status == 0


@pytest.mark.parametrize(
    "statement",
    ["BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", "BEGIN; LOCK blobs IN ACCESS SHARE MODE"],
    ids=["an older snapshot", "a lock"],
)
def test_a_transaction_that_keeps_the_old_row_is_an_error_until_it_ends(owned, cli, monkeypatch, statement):
    monkeypatch.setenv("LEDGER_RETRY_SECONDS", "0.2")
    url, as_owner = owned
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)
        ran = cli("redact", HASH, "--ledger", as_owner)
        assert (ran.status, "transaction" in ran.err, is_in_files(url)) == (1, True, True)
    assert (cli("redact", HASH, "--ledger", as_owner).status, is_in_files(url)) == (0, False)


def test_only_the_owner_can_purge_and_a_writer_can_merge_meanwhile(postgres, cli, book):
    fill(url := postgres.new_database())
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE ROLE appender LOGIN; CREATE ROLE updater LOGIN")
        connection.execute("GRANT SELECT, INSERT ON events, blobs, ledger_schema TO appender, updater")
        connection.execute("GRANT UPDATE ON blobs TO updater")
    ran = cli("redact", HASH, "--ledger", url.replace("ledger@", "updater@"))
    assert (ran.status, "as the ledger's owner" in ran.err, is_in_files(url)) == (1, True, True)
    book.run("another")
    assert cli("merge", "ledger.db", "--ledger", url.replace("ledger@", "appender@")).status == 0
    assert (cli("redact", HASH, "--ledger", url).status, is_in_files(url)) == (0, False)


def test_a_backup_is_rewritten_once_for_a_redaction_even_if_the_first_try_stops(url, cli):
    fill("source.db")
    rewrites = []
    with ledger.open("source.db") as source, before_each_rewrite(rewrites.append):
        source.copy(url)
        assert (rewrites, is_in_files(url)) == ([], True)
        source.redact(HASH)
        with interrupted_at_its_rewrite():
            source.copy(url)
        rewrites.clear()
        source.copy(url)
        assert (len(rewrites), is_in_files(url)) == (1, False)
        source.copy(url)
        assert (cli("merge", "source.db", "--ledger", url).status, len(rewrites)) == (0, 1)
