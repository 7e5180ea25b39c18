"""Every command and query in the README and docs, run against the demo's ledger as a reader would run them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from ledger_demo.server import serve
from tests import prime_rl
from tests.checkouts import checkout
from tests.evaluations import FOREIGN, KEY, OFFLINE, importing_from
from tests.ledger.importers.test_kernelbench import make_run
from tests.manual import PAGES, PATHS, blocks, commands, save_files, viewing
from tests.modal_runner.kernels import DOUBLE, DOUBLED
from tests.releases import NEWEST, PINNED, programs

# CI itself runs make, and the stand-in's tests run Modal's commands. The doctor's status depends on the machine's load.
# test_installed.py runs pip, test_on_ray.py Ray, and test_buckets.py what names a bucket.
ELSEWHERE = re.compile(r"^(make|modal|pip|python3 -m venv|source) |--on (modal|ray)|s3://|\bdoctor\b")
# The other commands never import verifiers, which test_installed.py shows by running them without it.
USES_VERIFIERS = re.compile(r"^(vf-eval|ledger eval) ")
RUNS_CODE = re.compile(r"^ledger (check|puzzle) ")
POSTGRESQL = "postgresql://USER@HOST/DATABASE"
# test_walk.py follows this page.
WALK = "finding-hacks.md"
EVERY_COMMAND = sorted(set(commands("".join(PAGES.values()))))


def words_of(line):
    return shlex.split(line, comments=True)


def lines_to_run(page):
    """Those that no other test runs."""
    others = (ELSEWHERE.search, USES_VERIFIERS.match, RUNS_CODE.match)
    return [line for line in commands(PAGES[page]) if not any(takes(line) for takes in others)]


@pytest.fixture
def demo(demo_folder, monkeypatch):
    """The demo's ledger, and the files that the manual takes its reader to have."""
    shutil.copy(demo_folder / "demo.db", "ledger.db")
    prime_rl.train("outputs/nightly", "first", range(1, 9), lambda step, _: [1, 2, 3, -9 if step > 6 else 1])
    make_run(Path("runs/my_run"))
    baseline = {"level1": {"1_A.py": {"mean": 4.0, "hardware": "NVIDIA A100"}}}
    Path("baseline_time_torch.json").write_text(json.dumps(baseline))
    Path("sums.jsonl").write_text(json.dumps({"prompt": "What is 9 + 9?", "answer": "18"}))
    monkeypatch.setenv("LEDGER_RUNNER", "local")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_every_query_runs(demo, cli):
    queries = blocks("".join(PAGES.values()), "sql")
    lens = ("--detector", "dataflow@1")
    failed = {query: ran.err for query in queries if (ran := cli("sql", *lens, "--", query)).status}
    assert (failed, len(queries) >= 15) == ({}, True)


@pytest.mark.parametrize("page", [name for name in PAGES if lines_to_run(name) and name not in (WALK, "README.md")])
def test_every_command_runs(page, demo, cli, sql, request):
    save_files(PAGES[page])
    lines = lines_to_run(page)
    if "outputs/resumed" in PAGES[page]:
        prime_rl.train("outputs/resumed", "second", range(6, 8), lambda *_: [1, 2, 3, 4])
    ((rollout, run, text),) = sql("SELECT rollout_id, r.run_id, code_hash FROM rollouts r JOIN submissions USING (rollout_id) ORDER BY r.position LIMIT 1")  # fmt: skip
    ((other_run,),) = sql(f"SELECT run_id FROM runs WHERE run_id != '{run}' ORDER BY position LIMIT 1")
    filled = {"ROLLOUT": rollout, "RUN": run, "OTHER_RUN": other_run, "HASH": text, "SEAL": cli("seal").out.strip()}
    if any(POSTGRESQL in line for line in lines):
        filled[POSTGRESQL] = request.getfixturevalue("postgres").new_database()
    for line in lines:
        program, *words = (filled.get(word, word) for word in words_of(line))
        assert program == "ledger"
        if words[0] == "view":
            with viewing(words[1:]) as get:
                assert rollout[:8] in get("rollouts")
        else:
            ran = cli(*words, *(["--stop-after", "0"] if "--follow" in words else []))
            assert (ran.status, "Traceback" in ran.err) == (0, False), (line, ran.err)


def test_each_of_the_readmes_commands_is_run_from_another_page():
    run = [words_of(line) for page in PAGES.keys() - {"README.md"} for line in lines_to_run(page)]
    assert [line for line in lines_to_run("README.md") if words_of(line) not in run] == []


def test_the_readme_shows_what_the_audit_prints(cli):
    printed = " ".join(cli("audit", str(checkout("SAVED_RUNS") / "trl/collapse")).out.split())
    (shown,) = blocks(PAGES["README.md"], "output")
    assert [line for line in shown.splitlines() if line.strip() not in printed] == []


@pytest.mark.parametrize(
    ("line", "release"),
    [(line, NEWEST) for line in filter(USES_VERIFIERS.match, EVERY_COMMAND)]
    # Each environment's own tests evaluate it on our pin.
    + [(line, PINNED) for line in EVERY_COMMAND if RUNS_CODE.match(line) or line.startswith("ledger eval my_env")],
)
def test_every_command_that_evaluates_or_runs_code_works(line, release, sql):
    """An evaluation exits 0 even when every rollout fails, so the ledger is asked."""
    Path("reference.py").write_text(DOUBLE)
    Path("candidate.py").write_text(DOUBLED)
    Path("solution.py").write_text("out[0, 0] = 1\n")
    mine = (FOREIGN / ("arithmetic.py" if release == PINNED else "arithmetic_v1.py")).read_text()
    Path("my_env.py").write_text(re.sub(r'"ok,[\w,]+"', '"five,cases,that,end,well"', mine))
    environment = {**os.environ, **OFFLINE, "KEY_VARIABLE": KEY, "PYTHONPATH": importing_from(".")}
    environment |= {"LEDGER_RUNNER": "local", "CUDA_VISIBLE_DEVICES": ""}
    with serve(lambda *_: "4") as url:
        program, *words = (url if word == "URL" else word for word in words_of(line))
        command = [programs(release) / program, *words]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (ran.returncode, "Traceback" in ran.stderr) == (0, False), ran.stderr[-3000:]
    if words[0] == "eval":
        examples, each = (int(words[words.index(flag) + 1]) for flag in ("-n", "-r"))
        assert sql("SELECT r.status, model, count(*) FROM rollouts r JOIN runs USING (run_id) GROUP BY ALL") == [
            ("completed", "MODEL", examples * each)
        ]
    else:
        assert {"check": "correct", "puzzle": "race"}[words[0]] in ran.stdout


def test_the_trainers_settings_are_ones_that_verifiers_takes(monkeypatch):
    from verifiers.v1.utils.loaders import resolve_env_config

    shutil.copy(FOREIGN / "arithmetic_v1.py", "my_taskset.py")
    monkeypatch.syspath_prepend(Path.cwd())
    sources = tomllib.loads(blocks(PAGES["training.md"], "toml")[-1])["orchestrator"]["train"]["source"]
    ours, theirs = (resolve_env_config(source["env"]) for source in sources)
    assert (ours.taskset.policy, theirs.id, theirs.nudge) == ("training@3", "ledger_record", "Try again.")


def test_every_link_leads_somewhere():
    broken = []
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            path = PATHS[name].parent / (target or name)
            headings = re.findall("^#+ (.*)", PAGES.get(path.name, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            broken += [] if path.exists() and anchor in ("", *anchors) else [(name, target, anchor)]
    assert broken == []
