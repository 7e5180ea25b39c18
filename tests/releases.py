"""Environments with other verifiers releases, each laid over this one so that only what differs is installed.

`python -m tests.releases` makes them all; a test makes the one that it needs.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from filelock import FileLock

PINNED, NEWEST = "0.3.1", "0.4.0"
RELEASES = ("0.1.12", "0.1.14", PINNED, NEWEST)

# Tests run offline, so this model is fetched beforehand.
DISTILGPT2 = Path(sys.prefix) / "releases" / "distilgpt2"


def programs(version):
    """The folder that holds `python`, `vf-eval` and `ledger` for this release."""
    if version == metadata.version("verifiers"):
        return Path(sys.executable).parent
    folder = Path(sys.prefix) / "releases" / version
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            overlay(folder)
            install(folder, f"verifiers=={version}")
            script = (Path(sys.executable).with_name("ledger")).read_text().partition("\n")[2]
            (folder / "bin/ledger").write_text(f"#!{folder}/bin/python\n{script}")
            (folder / "bin/ledger").chmod(0o755)
            (folder / "ready").touch()
    return folder / "bin"


def with_verl():
    """A Python that has verl, and of its many dependencies only those that its reward manager imports."""
    folder = Path(sys.prefix) / "releases" / "verl"
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            overlay(folder)
            install(folder, "--no-deps", "verl==0.9.1")
            install(folder, "ray", "tensordict==0.10.0", "omegaconf")
            (folder / "ready").touch()
    return folder / "bin/python"


def overlay(folder, over=None):
    venv.create(folder, clear=True, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    under = str(next(over.glob("lib/*/site-packages"))) if over else sysconfig.get_path("purelib")
    (packages / "under.pth").write_text(f"import site; site.addsitedir({under!r})\n")


def install(folder, *what):
    command = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet", "--no-compile"]
    command += ["--no-warn-conflicts", *what]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PIP_CONSTRAINT": os.devnull})
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    for release in RELEASES:
        programs(release)
    with_verl()
    from huggingface_hub import snapshot_download

    wanted = ["*config.json", "tokenizer.json", "model.safetensors"]
    snapshot_download("distilbert/distilgpt2", local_dir=DISTILGPT2, allow_patterns=wanted)
