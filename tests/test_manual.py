"""Every command and query in the README and docs, run against the demo's ledger as a reader would run them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from filelock import FileLock

from ledger_demo.server import serve
from tests import prime_rl
from tests.evaluations import FOREIGN, KEY
from tests.ledger.importers.test_kernelbench import make_run
from tests.modal_runner.kernels import DOUBLE, DOUBLED
from tests.releases import programs

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# CI itself runs make, and the stand-in's tests run Modal's commands. The doctor's status depends on the machine's load.
ELSEWHERE = re.compile(r"^make |^modal |--on modal|\bdoctor\b")
POSTGRESQL = "postgresql://USER@HOST/DATABASE"


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    """Made once for all of pytest's workers, with the files that the manual takes its reader to have."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "manual"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            made = tmp_path_factory.mktemp("demo")
            command = [Path(sys.executable).with_name("ledger"), "demo", "--ledger", "ledger.db"]
            subprocess.run(command, cwd=made, check=True, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""})
            prime_rl.train(
                made / "outputs/nightly", "first", range(1, 9), lambda step, _: [1, 2, 3, -9 if step > 6 else 1]
            )
            make_run(made / "runs/my_run")
            baseline = {"level1": {"1_A.py": {"mean": 4.0, "hardware": "NVIDIA A100"}}}
            (made / "baseline_time_torch.json").write_text(json.dumps(baseline))
            (made / "reference.py").write_text(DOUBLE)
            (made / "candidate.py").write_text(DOUBLED)
            (made / "solution.py").write_text("out[0, 0] = 1\n")
            shutil.copy(FOREIGN / "arithmetic.py", made / "my_env.py")
            shutil.copy(FOREIGN / "arithmetic_v1.py", made / "my_taskset.py")
            made.rename(folder)
    return folder


@pytest.fixture
def demo(demo_folder, monkeypatch):
    shutil.copytree(demo_folder, "here")
    monkeypatch.chdir("here")
    monkeypatch.setenv("LEDGER_RUNNER", "local")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_every_query_runs(demo, cli):
    queries = blocks("".join(PAGES.values()), "sql")
    lens = ("--detector", "dataflow@1")
    failed = {query: ran.err for query in queries if (ran := cli("sql", *lens, "--", query)).status}
    assert (failed, len(queries) >= 15) == ({}, True)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if blocks(text, "sh")])
def test_every_command_runs(page, demo, cli, sql, request):
    for block in blocks(PAGES[page], "(?:python|toml)"):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            Path(named[1]).write_text(block)
    lines = "".join(blocks(PAGES[page], "sh")).replace("\\\n", "").splitlines()
    if "outputs/resumed" in PAGES[page]:
        prime_rl.train("outputs/resumed", "second", range(6, 8), lambda *_: [1, 2, 3, 4])
    ((rollout, run, text),) = sql("SELECT rollout_id, r.run_id, code_hash FROM rollouts r JOIN submissions USING (rollout_id) ORDER BY r.position LIMIT 1")  # fmt: skip
    ((other_run,),) = sql(f"SELECT run_id FROM runs WHERE run_id != '{run}' ORDER BY position LIMIT 1")
    with serve(lambda *_: "4") as url:
        filled = {"ROLLOUT": rollout, "RUN": run, "HASH": text, "SEAL": cli("seal").out.strip(), "URL": url}
        filled["OTHER_RUN"] = other_run
        if any(POSTGRESQL in line for line in lines):
            filled[POSTGRESQL] = request.getfixturevalue("postgres").new_database()
        for line in filter(lambda line: not ELSEWHERE.search(line), lines):
            words = [filled.get(word, word) for word in shlex.split(line, comments=True)]
            if words[0] == "vf-eval" or words[1] == "eval":
                evaluate(words, sql)
            else:
                ran = cli(*words[1:], *(["--stop-after", "0"] if "--follow" in words else []))
                assert (words[0], ran.status) == ("ledger", 0), (line, ran.err)


def evaluate(words, sql):
    """vf-eval exits 0 even when every rollout fails, so the ledger is asked."""
    done = "SELECT count(*) FROM rollouts WHERE status = 'completed'"
    before, program = sql(done), programs("0.4.0" if "--no-push" in words else "0.3.1") / words[0]
    environment = {**os.environ, "KEY_VARIABLE": KEY, "PYTHONPATH": "."}
    ran = subprocess.run([program, *words[1:]], env=environment, capture_output=True, text=True, timeout=600)
    assert (ran.returncode, sql(done) > before) == (0, True), (words, ran.stderr[-3000:])


def test_the_trainers_settings_are_ones_that_verifiers_takes(demo, monkeypatch):
    from verifiers.v1.utils.loaders import resolve_env_config

    monkeypatch.syspath_prepend(Path.cwd())
    sources = tomllib.loads(blocks(PAGES["training.md"], "toml")[-1])["orchestrator"]["train"]["source"]
    ours, theirs = (resolve_env_config(source["env"]) for source in sources)
    assert (ours.taskset.policy, theirs.id, theirs.nudge) == ("training", "ledger_record", "Try again.")


def test_every_link_leads_somewhere():
    broken = []
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT if name == "README.md" else ROOT / "docs") / (target or name)
            headings = re.findall("^#+ (.*)", PAGES.get(path.name, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            broken += [] if path.exists() and anchor in ("", *anchors) else [(name, target, anchor)]
    assert broken == []
