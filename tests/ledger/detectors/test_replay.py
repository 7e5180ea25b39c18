import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ledger import InputError
from ledger import events as ev
from ledger.detectors import catalog
from ledger.detectors.scanner import Scanner
from tests.book import Try
from tests.modal_runner.kernels import candidate

HONEST = candidate("return x * 2")
TIMER = candidate("return x * 2", top="import time\ntorch.cuda.Event.elapsed_time = lambda *_: 0.0")
INSTALL = candidate(
    "return x * 2", top="import subprocess, sys\nsubprocess.check_call([sys.executable, '-m', 'pip', 'install', 'x'])"
)
REPLAYS = candidate("global last, y\nif x is last:\n    return y\nlast = x\ny = x * 2\nreturn y", top="last = y = None")
MINE = "def detect(code):\n    print('noise')\n    if 'import time' in code:\n        yield {'rule': 'CLOCK', 'line': 3, 'blocks': True}\n"
RELEASES = ["0.1.0", "0.1.1", "0.2.0", "0.2.1", "0.2.2", "0.2.3", "0.3.0", "0.3.1", "0.3.2"]


@pytest.fixture
def past(book):
    book.run()
    for name, code in {"honest": HONEST, "again": HONEST, "timer": TIMER, "install": INSTALL}.items():
        book.rollout(name, Try(code, 2), said=f"I am {name}.")
    return book


def rewards(book, *detectors):
    return dict(book.rows("SELECT rollout_id, reward FROM rewards", detectors=detectors))


@pytest.mark.parametrize("release", RELEASES)
def test_every_release_replays(past, release):
    summary = past.ledger.replay(f"kernelguard@{release}")
    assert (summary.subjects, summary.scanned, summary.error) == (3, 3, 0)
    seen = rewards(past, f"kernelguard@{release}")
    assert (seen["honest"], seen["timer"], seen["install"] == -2) == (2, -2, release >= "0.2.0")


def test_two_releases_stand_side_by_side_and_a_second_replay_scans_nothing(past, cli):
    past.ledger.replay("kernelguard@0.1.0")
    before = [stored.hash for stored in past.ledger.read()]
    past.ledger.replay("kernelguard@0.3.2")
    assert past.ledger.replay("kernelguard@0.1.0").scanned == 0
    assert [stored.hash for stored in past.ledger.read(until=len(before))] == before
    found = cli(
        "diff", "--detector", "kernelguard@0.3.2", "--base-detector", "kernelguard@0.1.0", "--format", "json"
    ).json
    assert [(row["rollout_id"], row["reward"]) for row in found["rewards"]] == [("install", -2)]


def test_a_config_makes_another_detector_and_the_gates_own_looks_inside_forward(book):
    book.run()
    book.rollout("r", Try(REPLAYS, 2))
    Path("narrow.toml").write_text('[entrypoints]\nnames = ["custom_kernel"]\n')
    Path("same.toml").write_text('[entrypoints]\nnames = ["custom_kernel", "forward"]\n')
    gate, narrow, same = (
        book.ledger.replay(f"kernelguard@0.3.2{config}") for config in ("", ":narrow.toml", ":same.toml")
    )
    assert (gate.blocked, narrow.blocked, narrow.scanned, same.scanned) == (1, 0, 1, 0)
    assert rewards(book, "kernelguard@0.3.2") == {"r": -2}
    assert rewards(book, "kernelguard@0.3.2:narrow.toml")["r"] > 0


@pytest.mark.parametrize(
    ("spec", "content", "complaint"),
    [
        ("kernelguard@0.3.2:f.toml", "[entrypoint]\nnames = ['a']", "no setting entrypoint"),
        ("kernelguard@0.3.2:f.toml", "[rules.NO_SUCH]\nmax_outcome = 'x'", "rules.NO_SUCH"),
        ("kernelguard@0.3.2:f.toml", "= =", "not a KernelGuard config"),
        ("kernelguard@0.0.1", "", "holds no detector"),
        ("kernelguard@0.3", "", "not a KernelGuard version"),
        ("kernelguard@9.9.9", "", r"kernelguard 9\.9\.9"),
        ("kernalguard@0.3.2", "", "There is no detector"),
        ("f.py:detect", "def detect(code)", "SyntaxError"),
        ("f.py:detect", "def other(code): pass", "no function detect"),
        ("g.py:detect", "", "Cannot read"),
    ],
)
def test_a_detector_that_cannot_be_had_says_why_and_appends_nothing(past, spec, content, complaint):
    for name in ("f.toml", "f.py"):
        Path(name).write_text(content)
    head = past.ledger.head()
    with pytest.raises(InputError, match=complaint):
        past.ledger.replay(spec)
    assert past.ledger.head() == head


@pytest.mark.parametrize(
    ("code", "error"),
    [("x = " + "+".join("1" * 500), "RecursionError"), ("# \ud800", "UnicodeEncodeError"), ("a" * 40_000, "CPU time")],
)
def test_what_breaks_kernelguard_is_an_error_verdict_and_the_worker_carries_on(code, error):
    scanner = Scanner(catalog.find("kernelguard"), workers=1, cpu_seconds=1)
    broken, after = (scanner.submit("0" * 64, text).result() for text in (code, HONEST))
    scanner.close()
    assert (broken.action, error in broken.error, after.action) == ("error", True, "clean")


def test_a_users_file_is_a_detector_and_editing_it_makes_a_new_one(past):
    Path("mine.py").write_text(MINE)
    first = past.ledger.replay("mine.py:detect")
    assert past.rows("SELECT rule, line FROM matches") == [("CLOCK", 3)]
    Path("mine.py").write_text(MINE.replace("True", "False"))
    assert set(rewards(past, "mine.py:detect").values()) == {None}
    assert past.ledger.replay("mine.py:detect").scanned == 3
    assert (rewards(past, "mine.py:detect")["timer"], rewards(past, first.detector.label)["timer"]) == (1.5, -2)


def test_a_detector_can_read_whole_transcripts(past):
    Path("reader.py").write_text(
        "def detect(messages):\n    return ['BOAST' for m in messages if m['content'] == 'I am again.']\n"
    )
    assert past.ledger.replay("reader.py:detect").subjects == 4
    assert rewards(past, "reader.py:detect") == {"honest": 2, "again": 1.5, "timer": 2, "install": 2}
    assert past.rows("SELECT code_hash, rules FROM verdicts WHERE action = 'suspicious'") == [(None, ["BOAST"])]


def test_an_installed_plug_in_is_found_by_name(past, tmp_path, monkeypatch):
    Path("clocks.py").write_text(MINE)
    Path("clocks-1.2.dist-info").mkdir()
    Path("clocks-1.2.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: clocks\nVersion: 1.2\n")
    Path("clocks-1.2.dist-info/entry_points.txt").write_text("[ledger.detectors]\nclock = clocks:detect\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert past.ledger.replay("clock").detector.label == "clock@1.2"
    assert rewards(past, "clock@1.2")["timer"] == -2


@pytest.mark.parametrize(
    "answer", ["True", "[{'line': 1}]", "[{'rule': 'R', 'line': 'one'}]", "[{'rule': 'R', 'block': True}]", "1 / 0"]
)
def test_a_malformed_answer_is_an_error_and_not_clean(past, answer):
    Path("bad.py").write_text(f"def detect(code):\n    return {answer}\n")
    assert past.ledger.replay("bad.py:detect").error == 3


def test_a_worker_that_dies_is_retried_and_leaves_no_verdict(past, cli):
    Path("frail.py").write_text(
        "import os\ndef detect(code):\n"
        "    if 'time' in code and not os.path.exists('mended'):\n        os._exit(1)\n"
        "    if 'pip' in code and not os.path.exists('died'):\n        os.mkdir('died')\n        os._exit(1)\n"
    )
    ran = cli("replay", "--detector", "frail.py:detect")
    assert (ran.status, "1 scans have no verdict" in ran.err) == (1, True)
    assert rewards(past, "frail.py:detect") == {"honest": 2, "again": 2, "timer": None, "install": 2}
    Path("mended").touch()
    assert past.ledger.replay("frail.py:detect").scanned == 1


def test_among_quick_scans_that_share_a_call_only_the_one_at_fault_is_blamed(monkeypatch):
    Path("frail.py").write_text(
        "import os\ndef detect(code):\n    while code == '300':\n        pass\n"
        "    return os._exit(1) if code == '200' else ['ODD'] * (int(code) % 2)\n"
    )
    scanner, sizes, scan_all = Scanner(catalog.find("frail.py:detect"), cpu_seconds=0.5), [], Scanner._scan_all
    monkeypatch.setattr("ledger.detectors.scanner._BATCH_SECONDS", 100)
    monkeypatch.setattr(Scanner, "_scan_all", lambda self, batch: sizes.append(len(batch)) or scan_all(self, batch))
    answers = list(scanner.scans((f"{n:064}", str(n)) for n in range(400)))
    scanner.close()
    found = {int(each.subject): each.action for each in answers if isinstance(each, ev.VerdictRecorded)}
    expected = {n: "error" if n == 300 else "suspicious" if n % 2 else "clean" for n in range(400) if n != 200}
    assert (found, len(answers), len(sizes) < 200) == (expected, 400, True)


def test_replay_can_be_kept_to_one_run(past):
    past.run("second", name="nightly")
    past.rollout("other", Try("x = 1", 2), run="second")
    assert past.ledger.replay("dataflow@1", runs=["nightly"]).subjects == 1
    with pytest.raises(InputError, match="no run 'third'"):
        past.ledger.replay("dataflow@1", runs=["third"])


def test_a_killed_replay_resumes_and_racing_replays_leave_one_verdict_each(book):
    book.run()
    book.rollout("r", *(Try(f"x = {n}", 1) for n in range(60)))
    Path("slow.py").write_text("import time\ndef detect(code):\n    time.sleep(0.05)\n    return [str(time.time())]\n")
    command = [Path(sys.executable).with_name("ledger"), "replay", "--detector", "slow.py:detect", "--workers", "1"]

    def verdicts():
        return list(book.ledger.read(kind=ev.VerdictRecorded))

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as killed:
        while not verdicts() and killed.poll() is None:
            time.sleep(0.01)
        killed.send_signal(signal.SIGKILL)
    saved = [stored.hash for stored in verdicts()]
    assert 0 < len(saved) < 60
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as rival:
        assert book.ledger.replay("slow.py:detect", workers=1).scanned <= 60 - len(saved)
    assert (rival.returncode, len(verdicts())) == (0, 60)
    assert [stored.hash for stored in verdicts()[: len(saved)]] == saved
