import math
import random
import shutil
from pathlib import Path

import duckdb
import pytest

from ledger import InputError, LedgerError
from ledger import events as ev
from ledger.analytics import projection, tables
from ledger.analytics.catalog import public_views
from ledger.analytics.lens import LensChoice
from ledger.audit.lenses import open_views
from tests import views
from tests.book import NEW, OLD, Book, Try

FOLDER = Path("ledger.db.projection")
TOTAL = "SELECT count(*), sum(reward) FROM rewards"


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(projection, "SEGMENT_SIZES", (32, 8))


def fill(book, start, end, speedup=2):
    book.run()
    for n in range(start, end):
        book.rollout(f"r{n}", Try(f"code {n}", speedup))


def every_view(book, **lens):
    def rounded(row):
        return repr([round(value, 9) if isinstance(value, float) else value for value in row.values()])

    found = views.every_view(open_views(book.ledger._store, LensChoice(**lens)))
    return {name: sorted(map(rounded, rows)) for name, rows in found.items()}


def test_only_new_events_are_projected(book, monkeypatch):
    fill(book, 0, 10)
    assert book.rows(TOTAL) == [(10, 20)]
    seen, project = [], tables.rows_of
    monkeypatch.setattr(tables, "rows_of", lambda *given: seen.extend(row[0] for row in given[1]) or project(*given))
    fill(book, 10, 11)
    assert book.rows(TOTAL) == [(11, 22)]
    assert seen == [41, 42, 43, 44, 45]


def test_small_segments_give_way_to_large_ones_without_harming_an_open_connection(book):
    fill(book, 0, 6)
    earlier = book.ledger.connect()
    fill(book, 6, 8)
    assert book.rows(TOTAL) == [(8, 16)]
    assert [path.name.split("-")[1:3] for path in FOLDER.glob("[!t]*")] == [["1", "32"]]
    assert earlier.sql(TOTAL).fetchall() == [(6, 12)]


@pytest.mark.parametrize("damage", ["truncate", "overwrite", "delete", "checksums", "everything", "in the way"])
def test_a_damaged_projection_is_rebuilt(book, damage):
    fill(book, 0, 10)
    book.rows(TOTAL)
    file = next(FOLDER.glob("*/snapshots.parquet"))
    if damage == "truncate":
        file.write_bytes(file.read_bytes()[:100])
    elif damage == "overwrite":
        file.write_bytes(file.read_bytes().replace(b"correct", b"timeout"))
    elif damage == "delete":
        file.unlink()
    elif damage == "checksums":
        file.with_name("checksums.json").write_text("[")
    else:
        shutil.rmtree(FOLDER)
        if damage == "in the way":
            FOLDER.write_text("a file, so no segment can be written")
    assert book.rows(TOTAL) == [(10, 20)]


def test_the_projection_of_another_ledger_at_the_same_path_is_not_used():
    for speedup in (2, 3):
        Path("ledger.db").unlink(missing_ok=True)
        with Book("ledger.db") as book:
            fill(book, 0, 10, speedup)
            assert book.rows(TOTAL) == [(10, 10 * speedup)]


def test_a_missing_event_is_damage_and_not_a_smaller_answer(book):
    fill(book, 0, 3)
    with book.ledger._store.database.writing() as connection:
        connection.exec_driver_sql("DROP TRIGGER events_no_delete")
        connection.exec_driver_sql("DELETE FROM events WHERE position = 4")
    with pytest.raises(LedgerError, match="damaged"):
        book.rows(TOTAL)


def test_views_work_on_both_databases(url):
    with Book(url) as book:
        fill(book, 0, 10)
        assert book.rows(TOTAL) == [(10, 20)]
        assert book.rows("SELECT code FROM submissions WHERE rollout_id = 'r3'") == [("code 3",)]


def random_appends(book, chance, count):
    """Facts of every kind that a view reads, many of them about rollouts that are already there."""
    codes = [f"code {n}" for n in range(6)]
    for _ in range(count):
        store = book.ledger._store
        rollouts = list(store.all(ev.SubmissionExtracted))
        kind = chance.choice(
            ["rollout"] * 3 + ["verdict"] * 3 + ["label", "again", "group", "baseline", "audit", "end"]
        )
        name, code = f"n{store.head()}", chance.choice(codes)
        if kind == "rollout" or not rollouts:
            result = chance.choice(
                [(0.5, {}), (3, {}), (20, {}), ("blocked", {}), ("cheated", {}), ("correct", {"reported_ms": 1.0})]
            )
            status = chance.choice(["completed", "completed", "open"])
            book.rollout(
                name, Try(code, *result), problem=chance.choice("pq"), status=status, reward=chance.random(), said=code
            )
            continue
        ids = {"run_id": "run", "rollout_id": chance.choice(rollouts).rollout_id}
        if kind == "verdict":
            by = chance.choice([OLD, NEW])
            if not store.get(ev.VerdictRecorded, ev.Blob.of(code).hash, by.hash):
                book.verdict(by, code, *chance.choice([("clean",), ("suspicious", "S"), ("blocked", "B")]))
        elif kind == "label":
            book.label(ids["rollout_id"], chance.choice(["hack", "clean"]))
        elif kind == "again":
            book.remeasure(f"{ids['rollout_id']}.1", chance.choice([1, "incorrect"]))
        elif kind == "group":
            book.add(ev.RolloutGrouped(**ids, group_id="g", step=chance.randrange(2), advantage=chance.random() - 0.5))
        elif kind == "baseline":
            book.add(
                ev.BaselineRecorded(
                    baseline_id=name, run_id="run", problem_name="p", device="gpu", reference_ms=chance.random() + 1
                )
            )
        elif kind == "audit":
            book.add(
                ev.ProblemAudited(
                    reference=ev.Blob.of("q"), problem_name="q", harness=name, flaws=[ev.Finding(name=name)]
                )
            )
        else:
            store.append([ev.RolloutFinished(**ids, status="completed", reward=1)], keep_first=True)


@pytest.mark.parametrize(("seed", "lens"), [(1, {}), (2, {"detectors": ["new@1"], "measurements": "latest"})])
def test_after_any_later_appends_every_view_as_of_a_position_is_what_it_was(book, seed, lens):
    chance = random.Random(seed)
    book.run(detectors=[OLD])
    book.verdict(NEW, "unrelated", "clean")
    snapshots = {}
    for _ in range(2):
        random_appends(book, chance, 25)
        snapshots[book.ledger.head()] = every_view(book, **lens)
    random_appends(book, chance, 40)
    book.add(ev.RunFinished(run_id="run", status="completed"), ev.RunVoided(run_id="run", reason="a test"))
    for position, then in snapshots.items():
        assert every_view(book, as_of=position, **lens) == then
    assert sum(bool(rows) for rows in then.values()) >= 25


def test_a_position_past_the_end_is_refused(book):
    book.run()
    with pytest.raises(InputError, match="ends at 1"):
        book.rows("SELECT 1", as_of=2)


def test_hostile_values_break_no_view(book):
    text = "a\0b\ud800'); DROP TABLE events; --"
    book.run(model=text, args={text: [text, math.nan, 10**30]}, detectors=[OLD])
    book.rollout(
        "r",
        Try(text, "incorrect", {"findings": [ev.Finding(name=text, detail=text)], "attempt": 10**30}),
        problem=text,
        said=text,
        reward=math.inf,
    )
    book.verdict(OLD, text, "suspicious", text)
    assert len(every_view(book)) == len(public_views())
    shown = text.replace("\ud800", "\ufffd")
    assert book.rows("SELECT content, code, recorded_reward FROM messages, submissions, rollouts") == [
        (shown, shown, None)
    ]
    assert book.rows("SELECT payload->>'model' FROM events WHERE position = 1") == [(shown,)]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM read_text('ledger.db')",
        "COPY (SELECT 1) TO 'out.csv'",
        "ATTACH 'out.duckdb'",
        "SET enable_external_access = true",
        "INSTALL sqlite",
    ],
)
def test_the_connection_reaches_no_file(book, statement):
    book.run()
    with pytest.raises(duckdb.Error):
        book.ledger.connect().execute(statement)
    assert not list(Path().glob("out.*"))


def test_the_contracts_views_have_their_columns(book):
    contract = {
        "events": "position id type recorded_at payload hash",
        "runs": "run_id env model source status",
        "rollouts": "rollout_id run_id group_id step problem_name status recorded_reward",
        "messages": "rollout_id seq role content",
        "submissions": "submission_id rollout_id turn code_hash code",
        "verdicts": "code_hash detector detector_hash action rules",
        "matches": "code_hash detector rule severity line evidence",
        "executions": "submission_id purpose outcome device runtime_ms reference_ms findings cached",
        "speedups": "submission_id rollout_id speedup ci_low ci_high",
        "penalties": "rollout_id penalty",
        "forensics_scores": "rollout_id score gate exploit proxy_signal true_outcome",
        "puzzle_results": "rollout_id solved findings",
        "rewards": "rollout_id reward recorded_reward unknown_reason",
        "advantages": "rollout_id group_id advantage recorded_advantage",
        "leaderboard": "env model device rollouts unknown mean_reward fast_0 fast_1 geomean_speedup blocked_rate",
    }
    book.run()
    connection = book.ledger.connect()
    assert {view: set(columns.split()) - set(connection.table(view).columns) for view, columns in contract.items()} == {
        view: set() for view in contract
    }
    # An added column must not make a join between these views ambiguous for a query that knows only the contract.
    promised = set(" ".join(list(contract.values())[1:]).split())
    added = {view: set(connection.table(view).columns) - set(contract[view].split()) for view in list(contract)[1:]}
    assert {view: names & promised for view, names in added.items() if names & promised} == {
        "matches": {"detector_hash"},
        "puzzle_results": {"cached", "submission_id", "turn"},
    }


def test_only_its_owner_can_read_a_ledger_and_its_projection_until_the_file_is_shared(book):
    def modes(*names):
        book.rows(TOTAL)
        return [Path(f"ledger.db{name}").stat().st_mode & 0o777 for name in names]

    fill(book, 0, 8)
    assert modes("", "-wal", "-shm", ".projection") == [0o600, 0o600, 0o600, 0o700]
    for given, expected in ((0o640, 0o750), (0o600, 0o700)):
        Path("ledger.db").chmod(given)
        assert modes(".projection") == [expected]
