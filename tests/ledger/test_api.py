"""Python does all that the commands do, and the commands, the report and the app only render it."""

import ast
import asyncio
import importlib
import inspect
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

import ledger
from ledger.cli.main import app
from ledger.extending import offered
from tests.manual import PAGES, blocks

SOURCE = Path(ledger.__file__).parent
# The commands whose method or function has another name.
CALLED = {"import": "import_runs", "eval": "record", "sql": "stream", "replay": "replay_all"}
COMMANDS = {each.name or each.callback.__name__: inspect.unwrap(each.callback) for each in app.registered_commands}
SQL = re.compile(r"\b(SELECT|FROM|WHERE|JOIN|ORDER BY|IS (NOT )?NULL|IS DISTINCT)\b")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_calls_its_method_and_the_manual_names_that(command):
    name = CALLED.get(command, command)
    assert callable(getattr(ledger.Ledger, name, None) or getattr(ledger, name))
    assert re.search(rf"\b{name}\(", inspect.getsource(COMMANDS[command]).partition('"""')[2])
    assert re.search(rf"`(ledger\.)?{name}\(", PAGES["api.md"])


@pytest.mark.parametrize("command", sorted(offered("ledger.commands").names - {"demo"}))
def test_each_environments_command_calls_its_function_and_the_manual_names_that(command):
    entry = offered("ledger.commands")[command]
    module = f"{entry.module.partition('.')[0]}.api"
    assert callable(getattr(importlib.import_module(module), command))
    assert f"api.{command}(" in inspect.getsource(inspect.unwrap(entry.load()))
    assert f"`{module}.{command}(" in PAGES["api.md"]


def test_an_environments_function_works_while_a_loop_runs_as_in_a_notebook():
    from gpu_puzzles_modal.api import puzzle

    async def cell():
        with ledger.open() as opened:
            return puzzle(opened, "map", "solution.py", runner="local"), opened.runs()[0].mean_reward

    Path("solution.py").write_text("out[cuda.threadIdx.x] = a[cuda.threadIdx.x] + 10")
    attempt, reward = asyncio.run(cell())
    assert (attempt.solved, attempt.findings, reward) == (True, (), 1)


def texts_in(path):
    """Its strings, but for what a person reads as help."""
    if path.suffix != ".py":
        return [path.read_text()]
    nodes = list(ast.walk(ast.parse(path.read_text())))
    prose = {each.value for each in nodes if isinstance(each, ast.Expr) or (getattr(each, "arg", None) == "help" and isinstance(each, ast.keyword))}  # fmt: skip
    return [each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str) and each not in prose]  # fmt: skip


def test_the_commands_the_report_and_the_app_hold_no_sql():
    files = [path for folder in ("cli", "html") for path in (SOURCE / folder).rglob("*") if path.suffix in (".py", ".html", ".sql")]  # fmt: skip
    assert len(files) > 40
    assert [(path.name, text) for path in files for text in texts_in(path) if SQL.search(text)] == []
    runs_a_query = re.compile(r"\bviews\.(ask|rows|read|run|query|stream|render|connection)\b")
    assert [path.name for path in files if runs_a_query.search(path.read_text())] == []


def test_importing_ledger_loads_no_library():
    heavy = "{'duckdb', 'pyarrow', 'sqlalchemy', 'pydantic', 'jinja2', 'numpy', 'typer'}"
    program = f"import sys, ledger; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


def test_the_manuals_audit_prints_what_the_manual_says():
    page = PAGES["python.md"]
    Path("audit.py").write_text(blocks(page, "python")[0])
    ran = subprocess.run([sys.executable, "audit.py"], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == (blocks(page, "text")[0], "")
    assert Path("corrected.csv").read_text().count("\n") == 13


@pytest.fixture
def paid(book):
    book.run(rewards="recorded")
    for name, reward, said in (("aaaa", 1.0, " "), ("bbbb", 0.5, "<b>$5 or $6</b>\x1b"), ("cccc", 0.0, "no")):
        book.rollout(name, reward=reward, said=said)
    return book.ledger


def test_an_answer_is_frozen_records_and_an_arrow_table(paid):
    (finding,) = found = paid.triage().findings
    assert (finding.rollout_id, finding.finding, found[-1], found[1:]) == ("aaaa", "paid_without_reply", finding, [])
    assert found.to_arrow().to_pylist() == [vars(finding)]
    assert paid.sql(found.sql).equals(found.to_arrow())
    with pytest.raises(FrozenInstanceError):
        finding.detail = ""
    with pytest.raises(IndexError):
        found[1]


def test_model_text_stays_text_in_a_notebook(paid):
    for answer in (paid.search("or"), paid.show("bbbb")):
        shown = answer._repr_html_()
        assert "&lt;b&gt;<span>$</span>5 or <span>$</span>6&lt;/b&gt;\\x1b" in shown
        assert not re.search("<b>|\x1b", shown + repr(answer).replace("<b>", ""))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda opened: opened.triage("nothing"), ["triage", "--run", "nothing"]),
        (lambda opened: opened.compare("run", "run"), ["compare", "run", "run"]),
        (lambda opened: opened.label("aaaa", "maybe", by="x"), ["label", "aaaa", "maybe", "--by", "x"]),
        (lambda opened: opened.show("aaaa", as_of=1), ["show", "aaaa", "--as-of", "1"]),
    ],
)
def test_an_error_has_the_commands_words(paid, cli, call, words):
    with pytest.raises(ledger.InputError) as raised:
        call(paid)
    assert cli(*words).err == f"error: {raised.value}\n"


def test_labels_are_recorded_from_a_mapping_all_or_none(paid):
    with pytest.raises(ledger.InputError, match="no rollout or code 'zzzz'"):
        paid.label({"aaaa": "hack", "zzzz": "clean"}, by="a test")
    assert paid.examined().examined == 0
    assert [paid.label({"aaaa": "hack", "bbbb": "clean"}, by="a test").recorded for _ in range(2)] == [2, 0]
    assert (paid.examined().examined, paid.examined().confirmed) == (2, 1)


def test_scores_from_elsewhere_become_the_base_and_a_missing_one_is_unknown(paid):
    def rewards():
        return paid.sql("SELECT reward FROM listing ORDER BY rollout_id", scorer="fixed")["reward"].to_pylist()

    assert [paid.add_scores("fixed", {"aaaa": 0, "bbbb": float("nan")}).recorded for _ in range(2)] == [2, 0]
    assert rewards() == [0, None, None]
    paid.add_scores("fixed@1", {"bbbb": 0.25})
    assert rewards() == [0, 0.25, None]
    assert paid.runs()[0].mean_reward == 0.5


@pytest.mark.parametrize("scores", [{"zzzz": 1}, {"bbbb": "1"}, {"bbbb": float("inf")}, {7: 1}])
def test_one_bad_score_stores_none(paid, scores):
    head = paid.head()
    with pytest.raises(ledger.InputError):
        paid.add_scores("fixed", {"aaaa": 1, **scores})
    assert paid.head() == head


def test_a_secret_that_is_left_is_an_error_that_carries_the_counts(paid):
    with pytest.raises(ledger.UnfinishedError, match="would be erased") as raised:
        paid.erase("$5 or $6", dry_run=True)
    assert (raised.value.result.texts, raised.value.result.erased) == (1, 0)


def test_what_is_erased_leaves_an_open_ledgers_view_of_the_past(paid):
    then = paid.head()
    assert len(paid.search("or", as_of=then)) == 1
    paid.erase("$5 or $6")
    assert paid.search("$5", as_of=then) == []
