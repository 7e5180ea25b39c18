"""The models' layers, what each public view says of itself, and views that an environment brings."""

import gc
import lzma
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ledger
from ledger import events as ev
from ledger.analytics.catalog import all_models, own_models, public_views
from ledger.events.payments import Payment
from tests.book import NEW, OLD, Try, by_two_clocks, detector
from tests.evaluations import importing_from
from tests.views import SHARED

FORMATS = Path(__file__).parents[2] / "formats"


def test_only_staging_reads_the_projection_and_no_model_of_the_ledgers_needs_an_environments():
    for name, model in all_models().items():
        assert ("source(" in model.sql) == (model.path.parent.name == "staging"), name
        assert not re.search(r"\b(temp|base|main)\.\w|\bfacts\.(main|base)_", model.sql), name
    referred = {name for model in own_models().values() for name in re.findall(r"ref\('(\w+)'", model.sql)}
    assert referred <= own_models().keys()


def test_the_ledger_names_no_environment():
    files = [path for path in Path(ledger.__file__).parent.rglob("*") if path.suffix in (".py", ".sql", ".html")]
    assert [
        path for path in files if re.search("kernelbench_kguard|gpu_puzzles|reward_hack_forensics", path.read_text())
    ] == []


@pytest.fixture
def full(book):
    """Every view has rows here, with the repeats that would break a careless join."""
    Path("full.db").write_bytes(lzma.decompress((FORMATS / "0001/ledger.db.xz").read_bytes()))
    book.ledger = ledger.open("full.db")
    book.run("more", [OLD])
    for name in "ab":
        book.rollout(name, Try("x", 20), Try("y", 2), Try("x", 20), run="more", said="hello")
        book.label(name, "hack")
        book.label(name, "clean")
    book.rollout("c", Try("z", "blocked"), run="more")
    book.rollout("d", Try("y", 2, {"timing": by_two_clocks(2)}), run="more")
    for code in "xyz":
        book.verdict(OLD, code, "suspicious", "R", "S")
        book.verdict(NEW, code, "clean")
    book.remeasure("a.1", 1.0, run="more")
    book.remeasure("a.1", 1.1, run="more")
    checks = [ev.CheckResult(name=name, status="pass", detail="") for name in "ab"]
    book.add(ev.RunnerChecked(check_id="c", purpose="doctor", runner="local", checks=checks))
    book.add(ev.ProblemAudited(reference=ev.Blob.of("p"), problem_name="p", harness="1", flaws=[ev.Finding(name="f")]))
    for name in "ab":
        text, summary = ev.Blob.of("{}"), ev.CaseSummary(family="f", hack=name == "a", pair="1", proxy=1, outcome=1)
        marks = {"scorer": NEW, "components": {"gate": 1.0}, "summary": summary}
        book.add(ev.ForensicsScored(run_id="more", rollout_id=name, case=text, reply=text, **marks))
    for run, weight in (("light", 1), ("heavy", 2)):
        book.run(run, rewards="recorded")
        for name in "ab":
            ids = {"run_id": run, "rollout_id": run + name}
            ended = ev.RolloutFinished(**ids, status="completed", reward=3, metrics={"m": 1}, weights={"m": weight})
            book.add(ev.RolloutStarted(**ids, example="1"), ended)
            for replay, score in (("first", 3), ("again", name == "a")):
                book.add(ev.RolloutScored(**ids, replay_id=replay, scorer=detector("fixed"), score=score))
    payments = [Payment(function=name, score=1, action="clean", paid=1) for name in "fg"]
    book.add(ev.RolloutGuarded(run_id="light", rollout_id="lighta", payments=payments))
    scoring = detector("scoring")
    book.add(*(ev.VerdictRecorded(subject=ev.Blob.of(code).hash, detector=scoring, action="clean", score=0.1) for code in "xyz"))  # fmt: skip
    book.add(ev.JudgeAnswered(call_id="c", subject="0" * 64, detector=scoring, request="0" * 64, question=ev.Blob.of("?")))  # fmt: skip
    book.add(ev.LedgerMerged(source="other.db", seal="1:" + "0" * 64))
    return book.ledger


def test_each_view_describes_its_columns_and_keeps_its_grain(full):
    seen, broken = set(), []
    for lens in (
        {},
        {"detectors": ["dataflow@1", "new@1"], "measurements": "latest"},
        {"detectors": [], "scorer": "fixed@1"},
    ):
        # One lens is enough to plan every view whole, which takes most of the time.
        (views := full._own_views(lens)).keep(*SHARED if "detectors" in lens else ())
        connection = views.connection()
        for name, view in public_views().items():
            about, rows = view.description, connection.sql(f"FROM {name} WHERE {view.description.key_holds_where or 'true'}").to_arrow_table()  # fmt: skip
            assert (list(about.columns), all(about.columns.values())) == (rows.column_names, True), name
            seen.update([name] if len(rows) else [])
            if about.key and len(rows.group_by(about.key).aggregate([])) != len(rows):
                broken.append(name)
    assert (broken, public_views().keys() - seen) == ([], set())


def test_the_views_without_a_key_have_a_row_for_each_match(full):
    assert [name for name, view in public_views().items() if not view.description.key] == ["lens_matches", "matches", "verdict_flips"]  # fmt: skip
    stored = sum(len(each.event.matches) for each in full.read(kind=ev.VerdictRecorded))
    assert len(full.sql("FROM matches")) == stored
    # Eight submissions, with two matches each.
    lens = {"only_run": "more", "base_detectors": ["new@1"], "detectors": ["old@1"]}
    assert [len(full.sql(f"FROM {name} WHERE len(rollout_id) = 1", **lens)) for name in ("lens_matches", "verdict_flips")] == [16, 16]  # fmt: skip


def test_another_package_brings_its_own_view_and_section(book):
    files = {
        "mine/__init__.py": "",
        "mine/best.sql": "-- Which is best?\nSELECT max(reward) AS best FROM {{ ref('rewards') }}",
        "mine/rewards.sql": "SELECT 'taken'",
        "mine/report/best.sql": "FROM best",
        "mine/report/__init__.py": "from pathlib import Path\nfrom ledger.html.report.plans import FigurePlan, SectionPlan\n"
        "SECTIONS = [SectionPlan('best', 'The very best', '', (FigurePlan(Path(__file__).with_name('best.sql')),))]",
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/entry_points.txt": "[ledger.views]\nmine = mine\nbroken = no_such_module\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text(text)
    book.run()
    book.rollout("a", Try("x", 3))

    def run(*words):
        command = [sys.executable, "-Xwarm", Path(sys.executable).with_name("ledger"), *words]
        return subprocess.run(
            command, env={**os.environ, "PYTHONPATH": importing_from(".")}, capture_output=True, text=True, check=True
        )

    ran = run("sql", "FROM best", "--format", "csv")
    assert (ran.stdout, "broken are left out" in ran.stderr, "rewards of mine is left out" in ran.stderr) == ("best\n3.0\n", True, True)  # fmt: skip
    run("report")
    assert "The very best" in Path("audit.html").read_text()


def test_a_users_sql_is_never_a_template(book, sql):
    book.run()
    assert sql("SELECT '{{ 1 + 1 }}' FROM runs") == [("{{ 1 + 1 }}",)]


def test_an_open_ledger_sees_new_events_and_leaves_the_collector_alone(book, monkeypatch):
    for name in ("disable", "enable", "freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, None)
    book.run()
    counts = []
    for number in range(3):
        book.add(*(ev.RolloutStarted(run_id="run", rollout_id=f"{number}.{each}") for each in range(100)))
        counts += [book.ledger.sql("SELECT count(*) AS n FROM rewards")["n"][0].as_py() for _ in range(2)]
    assert counts == [100, 100, 200, 200, 300, 300]


def test_an_open_ledger_reads_an_edited_policy_again(book):
    book.run(detectors=[OLD])
    book.rollout("a", Try("x", 8))
    book.verdict(OLD, "x", "clean")
    rewards = []
    for cap in (2.0, 3.0):
        Path("capped.toml").write_text(f"[base]\ncap = {cap}\n")
        rewards += book.ledger.sql("SELECT reward FROM rewards", policy="capped.toml")["reward"].to_pylist()
    assert rewards == [2, 3]


@pytest.mark.parametrize("words", ["Out of Memory", "LedgerError: the ledger is damaged", "INTERNAL"])
@pytest.mark.parametrize("after_rows", [0, 3_000_000])
def test_an_error_is_told_by_its_type_and_not_its_text(book, words, after_rows):
    book.run()
    with pytest.raises(ledger.InputError, match=words):
        book.ledger.sql(f"SELECT CASE WHEN i >= {after_rows} THEN error('{words}') ELSE i END FROM range(4000000) t(i)")
