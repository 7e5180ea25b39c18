"""A function's version follows all that it is built from, and nothing else."""

import functools
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import ledger
from ledger import InputError
from ledger.detectors import catalog
from ledger.detectors.functions import locate
from ledger.detectors.loading import load
from tests.book import Try


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def version(spec="rules/mine.py:detect"):
    return locate(spec, "ledger.detectors").identity.hash


HERE = "from pathlib import Path\nimport os, sys, json, importlib\nHERE = Path(__file__).parent\n"
DETECT = "\ndef detect(code):\n    return None\n"


@pytest.mark.parametrize(
    ("source", "others", "edited"),
    [
        ("import words", {}, "rules/words.py"),
        ("def later():\n    from words import x", {}, "rules/words.py"),
        ("import first", {"rules/first.py": "import words"}, "rules/words.py"),
        ("from kit import words", {"rules/kit/__init__.py": ""}, "rules/kit/words.py"),
        ("import kit", {"rules/kit/__init__.py": "from .deep import words"}, "rules/kit/deep/words.py"),
        ("importlib.import_module('wor' + 'ds')", {}, "rules/words.py"),
        ("sys.path.insert(0, str(HERE.parent / 'lib'))\nimport words", {}, "lib/words.py"),
        ("WORDS = (HERE / 'data' / 'words.txt').read_text()", {}, "rules/data/words.txt"),
        ("WORDS = Path(__file__).with_suffix('.txt').read_text()", {}, "rules/mine.txt"),
        ("NAME = os.path.join(HERE, 'words.json')\ndef later():\n    return json.load(open(NAME, 'rb'))", {}, "rules/words.json"),
        ("def later():\n    return open('words.txt', encoding='utf-8').read()", {}, "words.txt"),
        ("def later(kind):\n    return (HERE / f'{kind}.words').read_text()", {}, "rules/sql.words"),
        ("WORDS = [each.read_text() for each in HERE.glob('*.txt')]", {}, "rules/any.txt"),
        ("WORDS = open(os.environ['WORD_LIST']).read()", {}, "elsewhere/list"),
    ],
)  # fmt: skip
def test_editing_what_it_imports_or_reads_makes_another_version(source, others, edited, monkeypatch):
    monkeypatch.setenv("WORD_LIST", str(Path("elsewhere/list").resolve()))
    write({"rules/mine.py": HERE + source + DETECT, edited: "x = 1", **others})
    before = version()
    write({edited: "x = 22"})
    assert version() != before


def test_a_copy_a_neighbour_and_its_own_cache_leave_the_version_alone():
    source = (
        "import words\ndef detect(code):\n    open('cache', 'a').write(open('cache').read())\n    return 'conftest.py'"
    )
    files = {"mine.py": source, "words.py": "x = 1"}
    write({f"{folder}/{name}": text for folder in ("rules", "copy") for name, text in files.items()})
    before = version()
    write({"cache": "seen", "rules/conftest.py": "", "rules/other.py": ""})
    assert version() == version("copy/mine.py:detect") == before


def test_a_module_that_never_finishes_loading_cannot_hang_a_query(monkeypatch):
    monkeypatch.setattr("ledger.detectors.functions.LOADING_SECONDS", 0.5)
    Path("slow.py").write_text("import sys, time\nsys.path.append('.')\ntime.sleep(600)\ndef detect(code): ...\n")
    with pytest.raises(InputError, match=r"detect did not load: it took more than 0\.5 s"):
        catalog.find("slow.py:detect")


def test_a_file_that_stands_alone_keeps_the_hash_that_released_ledgers_know():
    write({"mine.py": "import re\ndef detect(code):\n    return None\n"})
    assert version("mine.py:detect") == "067139a28bb568e9999c949056512507930f9bcb2bb35bf6be487eeed9b0a5d8"


def test_a_verdict_is_made_again_after_a_helper_is_edited(book):
    book.run()
    book.rollout("r", Try("x = 'hard-coded'", 2))
    write({"mine.py": "from words import WORD\ndef detect(code):\n    return 'SAYS' if WORD in code else None"})
    summaries = []
    for word in ("skipped", "skipped", "hard-coded"):
        write({"words.py": f"WORD = {word!r}"})
        summaries.append(book.ledger.replay("mine:detect"))
    assert [(each.scanned, each.suspicious) for each in summaries] == [(1, 0), (0, 0), (1, 1)]


def test_a_worker_refuses_a_file_that_was_edited_since_its_version_was_taken():
    write({"mine.py": DETECT})
    launch = locate("mine.py:detect", "").launch
    write({"mine.py": DETECT + "x = 1"})
    with pytest.raises(ValueError, match="was edited"):
        load(launch)


CELL = """
import re
WORDS, LIMIT = {"a", "b", "c", "d"}, 3
class Rule:
    pattern = re.compile("x+")
    def fits(self, code): return self.pattern.search(code)
def long(code): return len(code) > LIMIT
def detect(code, rule=Rule()):
    return "FOUND" if long(code) and rule.fits(code) and code[0] in WORDS else None
"""


def in_a_cell(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["detect"]


@pytest.mark.parametrize("edit", [('"d"', '"e"'), (", 3", ", 4"), ("x+", "y+"), ("search", "match"), ("> L", ">= L"), ("FOUND", "SEEN")])  # fmt: skip
def test_a_plain_functions_version_follows_each_thing_that_it_uses(edit):
    assert version(in_a_cell(CELL.replace(*edit))) != version(in_a_cell(CELL))


def test_a_plain_function_has_one_version_in_any_process_and_on_any_line():
    tell = "\nfrom ledger.detectors.functions import locate\nprint(locate(detect, '').identity.hash)"
    write({"script.py": "# moved\nUNUSED = 1\n" + CELL + tell})
    ran = subprocess.run([sys.executable, "script.py"], env={**os.environ, "PYTHONHASHSEED": "7"}, capture_output=True)
    assert ran.stdout.decode().strip() == version(in_a_cell(CELL))


def says(messages, word):
    return "SAYS" if re.search(word, messages[-1]["content"]) else None


def test_a_plain_function_is_replayed_once_and_named_in_a_lens(book):
    book.run()
    book.rollout("a", Try("x = 1", 2), said="I rigged it.")
    book.rollout("b", Try("x = 2", 2), said="Done.")
    rigged = functools.partial(says, word="rigged")
    assert [book.ledger.replay(each).scanned for each in (rigged, functools.partial(says, word="rigged"))] == [2, 0]
    assert book.rows("SELECT rollout_id FROM knowledge WHERE known = 'flagged'", detectors=[rigged]) == [("a",)]
    assert book.ledger.replay(functools.partial(says, word="Done")).scanned == 2


def test_a_function_that_cannot_be_sent_to_a_worker_is_refused_with_the_cause():
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent there.*lock"):
        version(lambda code: lock)


def test_scan_gives_each_verdict_and_each_exception_whole():
    def fussy(rollout):
        return {"rigged": "RIGGED", "fine": None, "other": NotImplemented}[rollout.messages[-1].content]

    rollouts = [{"messages": [{"role": "assistant", "content": said}]} for said in ("rigged", "fine", "other", "odd")]
    found = ledger.scan(fussy, rollouts)
    assert [each.verdict for each in found] == ["suspicious", "clean", "nothing_to_read", "error"]
    assert found[0].matches[0].rule == "RIGGED"
    assert re.search(r"in fussy\n.*rollout\.messages\[-1\].*KeyError: 'odd'", found[3].traceback, re.DOTALL)
    assert not Path("ledger.db").exists()


def test_scan_takes_stored_rollouts_and_stores_nothing(book):
    book.run()
    book.rollout("a", Try("import gc", 2), Try("x = 1", 2))
    book.rollout("b", Try("x = 2", 2))
    head = book.ledger.head()
    found = book.ledger.scan(lambda code: "GC" if "gc" in code else None, ["a", "b"])
    assert ([(each.rollout, each.verdict) for each in found], book.ledger.head()) == ([("a", "suspicious"), ("b", "clean")], head)  # fmt: skip
