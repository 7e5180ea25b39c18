"""What is written on the way to a result goes, even if its process is killed."""

import os
import subprocess
import sys
import time

import pytest

from ledger.files import scratch_folder

WORK = {
    "an output": """
from ledger.jobs.writing import replacing
from ledger.store import Store
with replacing(Path("scratch/rows.csv"), Store("ledger.db")) as file:
    file.write_text("half")
    die()
""",
    "a scorer's ledger": """
from ledger.scorers.catalog import locate_scorer
from ledger.scorers.pool import Pool
pool = Pool(locate_scorer(lambda completions: []), {}, 1, 1)
die()
""",
    "any folder": """
from ledger.files import scratch_folder
with scratch_folder() as folder:
    (folder / "a").touch()
    die()
""",
}
DIE = """
import os
from pathlib import Path
def die():
    assert os.listdir("scratch")
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_nothing_is_left_by_a_process_that_is_killed(tmp_path, work):
    (scratch := tmp_path / "scratch").mkdir()
    ran = subprocess.run([sys.executable, "-c", DIE + work], env={**os.environ, "TMPDIR": str(scratch)})
    assert ran.returncode == -9
    deadline = time.monotonic() + 30
    while any(scratch.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(scratch.iterdir())


def test_a_forked_process_that_tidies_up_leaves_its_parents_folder():
    with (opened := scratch_folder()) as folder:
        if not (child := os.fork()):
            try:
                opened.__exit__(None, None, None)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert folder.exists()
    assert not folder.exists()
