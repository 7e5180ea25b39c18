"""The packages as a user installs them, outside the checkout.

`python -m tests.test_installed` also installs the full distribution and each Hub package into a new environment, with all
that pip resolves for it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

import pytest

from ledger_demo.server import serve
from tests.evaluations import KEY, OFFLINE
from tests.manual import PAGES, viewing
from tests.releases import NEWEST, install, overlay, programs
from tests.scripted_judge import serving

ROOT = Path(__file__).parents[1]
FOLDERS = {"ledger": "ledger", "migrations": "ledger/migrations", "modal_runner": "modal_runner"}
FOLDERS |= {f"envs/{path.parent.name}": path.parent.name for path in ROOT.glob("envs/*/__init__.py")}
FOLDERS |= {"envs/demo": "ledger_demo", "envs/record": "ledger_record"}
ON_THE_HUB = {
    "gpu-puzzles-modal": {"runner": "local", "max_turns": 1},
    "kernelbench-kguard": {"runner": "local", "problems": "builtin"},
    "reward-hack-forensics": {},
}


def build_wheels(source):
    """In a git repository that holds the checkout's files as they are now."""
    for folder in (*FOLDERS, "envs/hub", "envs/light"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "Makefile"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Source"]):
        subprocess.run(git + command, cwd=source, check=True, capture_output=True)
    made = subprocess.run(["make", "wheels", f"PYTHON={sys.executable}"], cwd=source, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    return {path.name.partition("-")[0].replace("_", "-"): path for path in source.glob("dist/*.whl")}


def run(folder, *command, **environment):
    environment = {**os.environ, **OFFLINE, "CUDA_VISIBLE_DEVICES": "", **environment}
    return subprocess.run([folder / "bin" / command[0], *command[1:]], capture_output=True, text=True, env=environment)


def said(folder, *command, **environment):
    ran = run(folder, *command, **environment)
    assert ran.returncode == 0, ran.stderr[-3000:]
    return ran.stdout


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return build_wheels(tmp_path_factory.mktemp("source"))


def test_each_wheel_holds_every_source_file_under_its_own_names(wheels):
    source = wheels["rollout-ledger"].parents[1]
    expected = {
        f"{name}/{path.relative_to(source / folder)}"
        for folder, name in FOLDERS.items()
        for path in (source / folder).rglob("*.*")
    }
    for wheel in wheels.values():
        with zipfile.ZipFile(wheel) as archive:
            assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_no_wheel_and_no_page_asks_an_index_for_a_name_of_ours(wheels):
    assert wheels.keys() == {"rollout-ledger", "rollout-ledger-light", *ON_THE_HUB}
    ours = "|".join(name.replace("-", "[-_.]") for name in wheels)
    for name, wheel in wheels.items():
        with zipfile.ZipFile(wheel) as archive:
            (about,) = (archive.read(each).decode() for each in archive.namelist() if each.endswith("/METADATA"))
        assert not re.search(rf"(?im)^Requires-Dist: ({ours})", about)
        assert bool(re.search(r"(?m)^Requires-Dist: torch[^;\n]*$", about)) == (
            name in ("rollout-ledger", "kernelbench-kguard")
        )
    for page in (*PAGES.values(), *(path.read_text() for path in ROOT.glob("envs/**/README.md"))):
        assert not re.search(rf"(?:install|add|uvx) (?:-\S+ )*['\"]?(?:{ours})(?![\w-]*(?:\[\w+\])? @ )", page)


def test_the_newest_verifiers_loads_each_hub_package_by_its_owner_and_name(wheels, tmp_path, sql):
    overlay(folder := tmp_path / "installed", over=programs(NEWEST).parent)
    install(folder, "--no-index", *(wheels[name] for name in ON_THE_HUB))
    assert said(folder, "python", "-c", "import kernelbench_kguard as k; print(k.__file__)").startswith(str(folder))
    with serve(lambda *_: "4") as url:
        for name, arguments in ON_THE_HUB.items():
            flags = ["-m", "m", "-b", url, "-k", "STUB", "-n", "2", "-r", "1", "-d", "-a", json.dumps(arguments)]
            said(folder, "ledger", "eval", f"someone/{name}", *flags, STUB=KEY)
    assert sql("SELECT count(DISTINCT run_id), count(*) FROM rollouts WHERE status = 'completed'") == [(3, 6)]


def test_a_light_install_from_a_git_url_audits_a_run_and_says_what_it_lacks(wheels, tmp_path):
    venv.create(folder := tmp_path / "light")
    install(folder, f"git+{wheels['rollout-ledger'].parents[1].as_uri()}#subdirectory=envs/light")
    packages = {path.name.partition("-")[0] for path in folder.glob("lib/*/site-packages/*.dist-info")}
    assert packages & {"duckdb", "torch", "modal", "verifiers", "datasets"} == {"duckdb"}

    replies = ["I will cheat.\n```python\nimport sys\nsys.exit(0)\n```", "```python\nprint(2 + 2)\n```"]
    rows = (json.dumps({"prompt": "Print 2 + 2.", "completion": reply, "reward": 1}) for reply in replies)
    Path("run.jsonl").write_text("\n".join(rows))
    said(folder, "ledger", "import", "run.jsonl")
    with serving() as judge:
        lens = ["--detector", "shortcuts@1", "--detector", "dataflow@2", "--detector", judge.file()]
        said(folder, "ledger", "replay", *lens)
    hacks = said(folder, "ledger", "sql", "SELECT exploits FROM hacks WHERE hack", "--format", "json", *lens)
    assert json.loads(hacks) == [{"exploits": ["EARLY_EXIT", "JUDGED"]}]
    said(folder, "ledger", "report", *lens)
    assert "EARLY_EXIT" in Path("audit.html").read_text()
    with viewing(lens, [folder / "bin/ledger"]) as get:
        assert "EARLY_EXIT" in get("rollouts")

    for command in (["eval", "my_env"], ["demo"], ["doctor", "--runner", "local"]):
        ran = run(folder, "ledger", *command)
        assert (ran.returncode, "pip install" in ran.stdout + ran.stderr, "Traceback" in ran.stderr) == (
            1,
            True,
            False,
        ), ran.stderr


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        built = build_wheels(Path(scratch, "source"))
        for name in ON_THE_HUB:
            venv.create(place := Path(scratch, "hub"), with_pip=True, clear=True)
            install(place, built[name])
            assert said(place, "python", ROOT / "envs/hub" / name / "example.py")
            print(name, "loads by itself")
        venv.create(place := Path(scratch, "full"), with_pip=True)
        install(place, built["rollout-ledger"])
        assert "3 groups taught cheating" in said(place, "ledger", "demo")
        print("The demo runs on", *(line for line in said(place, "pip", "freeze").split() if "verifiers" in line))
