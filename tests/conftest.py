"""Fixtures for every test. Their imports are lazy, so the harness's tests need only torch and pytest."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest

from tests.startup import warm

for name in ("LEDGER_URL", "LEDGER_RUNNER", "MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET", "MODAL_PROFILE"):
    os.environ.pop(name, None)
# Nothing listens on the discard port, so a default that is not overridden goes nowhere.
os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_ENDPOINT="http://127.0.0.1:9",
    OPENAI_BASE_URL="http://127.0.0.1:9/v1",
    PRIME_RUNS_MODE="disabled",
    DO_NOT_TRACK="1",
    # The workers of pytest have a core each, and idle threads spin.
    OMP_NUM_THREADS="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    PYTHONPATH=str(Path(__file__).with_name("startup")),
    MODAL_SERVER_URL="http://127.0.0.1:9",
    MODAL_STREAMS_URL="http://127.0.0.1:9",
    MODAL_DISABLE_API_PROXY="1",
    MODAL_CONFIG_PATH=str(Path(tempfile.gettempdir()) / "no-such-folder" / "modal.toml"),
)


gc.set_threshold(200_000)
# A shell starts a background job with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """For tests/startup/warm.py. A socket's path must be short, which pytest's folders are not."""
    if "WARM_FOLDER" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="warm")
        os.environ["WARM_FOLDER"] = folder.name
        config.add_cleanup(folder.cleanup)
        warm.warm_harnesses()


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def caches(tmp_path_factory):
    os.environ["LEDGER_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("huggingface"))


@pytest.fixture(scope="session", autouse=True)
def entry_points_read_once():
    """Every import and replay asks for them, which opens a file in each of some hundreds of packages."""
    read = metadata.entry_points
    on_path = cache(lambda _: read())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metadata, "entry_points", lambda **wanted: on_path(tuple(sys.path)).select(**wanted))
        yield


@pytest.fixture
def cold(monkeypatch):
    """For tests of what a process inherits as it starts."""
    monkeypatch.delenv("WARM_FOLDER")


@pytest.fixture
def one_worker(monkeypatch):
    """Unless a test asks for more. A second takes longer to start than a test's few rollouts take to scan."""
    for module in ("detectors.scanner", "detectors.gate", "scorers.pool", "training.screen"):
        monkeypatch.setattr(f"ledger.{module}.cores", lambda: 1)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres import cluster

    with cluster() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """An empty place for a ledger, on each database."""
    if request.param == "sqlite":
        return str(tmp_path / "ledger.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def book(tmp_path):
    """A ledger at the default path, to be filled in by hand."""
    from tests.book import Book

    with Book(tmp_path / "ledger.db") as made:
        yield made


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs `ledger` in this process."""
    from ledger.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ended:
            status = ended.code
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def no_triage_note(monkeypatch):
    """The note takes longer than a small import. test_triage.py tests it, and the manual's imports print it."""
    monkeypatch.setattr("ledger.api.Ledger._triage_note", lambda *_: None)


@pytest.fixture(scope="session")
def chromium():
    """The program. The shell has no windows to draw."""
    for program in filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))):
        return program
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")


@pytest.fixture
def sql(cli):
    """Rows as tuples, through `ledger sql`."""
    return lambda query, *lens: [tuple(row.values()) for row in cli("sql", query, "--format", "json", *lens).json]


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """Where `ledger demo` ran, once for all of pytest's workers. `printed.txt` has its output. Copy it to change it."""
    from filelock import FileLock

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "the-demo"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            made, command = tmp_path_factory.mktemp("demo"), [Path(sys.executable).with_name("ledger"), "demo"]
            environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
            ran = subprocess.run(command, cwd=made, env=environment, capture_output=True, text=True)
            assert ran.returncode == 0, ran.stderr
            (made / "printed.txt").write_text(ran.stdout)
            made.rename(folder)
    return folder


@pytest.fixture(scope="session")
def modal_standin():
    """Modal on loopback, with the app deployed to it by the real `modal deploy`."""
    from tests.modal_runner.standin import serving

    with serving() as standin, pytest.MonkeyPatch.context() as patch:
        standin.deploy()
        # The client reads its address once for each process, so this stand-in serves the whole session.
        for name, value in standin.environment.items():
            patch.setenv(name, value)
        yield standin


@pytest.fixture
def modal(modal_standin):
    modal_standin.reset()
    return modal_standin
