"""The package as a user installs it, outside the checkout. `python -m tests.test_installed` uses a new environment."""

import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

import pytest

from tests.releases import install, overlay, programs

ROOT = Path(__file__).parents[1]
FOLDERS = {"ledger": "ledger", "migrations": "ledger/migrations", "modal_runner": "modal_runner"}
FOLDERS |= {f"envs/{path.name}": path.name for path in (ROOT / "envs").iterdir()}
FOLDERS |= {"envs/demo": "ledger_demo", "envs/record": "ledger_record"}


def build_wheel(source):
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], check=True, capture_output=True, cwd=source)
    return next(source.glob("dist/*.whl"))


def demo_in(folder):
    """Returns verifiers' version."""
    ran = subprocess.run([folder / "bin/ledger", "demo"], capture_output=True, text=True, cwd=folder)
    assert (ran.returncode, "3 groups taught cheating" in ran.stdout) == (0, True), ran.stderr
    assert "1 is a confirmed hack and 8 are flagged" in (folder / "demo.html").read_text()
    code = "import ledger.migrations as m, ledger_demo as d, importlib.metadata as i; print(m.__file__, d.__file__, i.version('verifiers'))"
    *files, version = subprocess.check_output([folder / "bin/python", "-c", code], text=True, cwd=folder).split()
    assert [Path(file).is_relative_to(folder) for file in files] == [True, True]
    return version


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("source"))


def test_the_wheel_holds_every_source_file_under_its_own_names(wheel):
    source = wheel.parents[1]
    expected = {
        f"{name}/{path.relative_to(source / folder)}"
        for folder, name in FOLDERS.items()
        for path in (source / folder).rglob("*.*")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_demo_runs_from_the_wheel_on_the_newest_verifiers(wheel, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    overlay(folder := tmp_path / "installed", over=programs("0.4.0").parent)
    install(folder, "--no-deps", "--ignore-installed", wheel)
    assert demo_in(folder) == "0.4.0"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for number, what in enumerate((build_wheel(Path(scratch, "source")), f"git+{ROOT.as_uri()}")):
            venv.create(place := Path(scratch, str(number)), with_pip=True)
            install(place, what)
            print(f"{what}: the demo runs on verifiers {demo_in(place)}.")
