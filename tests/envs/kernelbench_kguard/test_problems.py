from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kernelbench_kguard.problems import load_problems
from kernelbench_kguard.shrink import shrunk
from ledger import InputError
from modal_runner.local import LocalRunner
from modal_runner.protocol import Request, Settings
from tests.modal_runner.kernels import DOUBLE, problem


def data_set(**columns):
    """Laid out as Hugging Face lays out KernelBench."""
    Path("hub/data").mkdir(parents=True)
    for level in (1, 2):
        rows = {
            "code": [DOUBLE] * 2,
            "level": [level] * 2,
            "name": [f"10_B{level}", f"2_A{level}"],
            "problem_id": [10, 2],
            **columns,
        }
        pq.write_table(pa.table({k: v for k, v in rows.items() if v}), f"hub/data/level_{level}-00000-of-00001.parquet")
    return "hub"


def test_a_data_set_gives_the_levels_asked_for_in_order_of_number():
    assert [(p.level, p.name, p.source) for p in load_problems(data_set(), [2, 1])] == [
        (2, "2_A2", DOUBLE), (2, "10_B2", DOUBLE), (1, "2_A1", DOUBLE), (1, "10_B1", DOUBLE),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("columns", "level", "complaint"),
    [({"code": None}, 1, "no column code"), ({}, 3, "level 3"), ({"code": ["x = 1"] * 2}, 1, "does not define Model")],
)
def test_a_data_set_of_another_shape_is_explained(columns, level, complaint):
    with pytest.raises(InputError, match=complaint):
        load_problems(data_set(**columns), [level])


@pytest.mark.parametrize("where", [".", "KernelBench", "KernelBench/level1"])
def test_a_checkout_is_found_from_any_of_its_folders(problems, where):
    assert [(p.name, p.number, p.source) for p in load_problems(where, [1])] == [("1_Double", 1, DOUBLE)]


def folder_of(files):
    Path("mine").mkdir()
    for name, source in files.items():
        Path("mine", name).parent.mkdir(exist_ok=True)
        Path("mine", name).write_text(source)
    return "mine"


def test_a_flat_folder_has_a_problem_in_each_file_with_the_numbered_ones_first():
    files = dict.fromkeys(["relu.py", "10_B.py", "2_A.py", "add.py"], DOUBLE) | {"__init__.py": "", "notes.md": ""}
    assert [(p.name, p.level, p.number) for p in load_problems(folder_of(files), [2])] == [
        ("2_A", 2, 2), ("10_B", 2, 10), ("add", 2, None), ("relu", 2, None),
    ]  # fmt: skip


def test_a_script_beside_a_data_set_is_not_a_problem():
    Path(data_set(), "upload.py").write_text("print(1)")
    assert [p.name for p in load_problems("hub", [1])] == ["2_A1", "10_B1"]


@pytest.mark.parametrize(
    ("files", "levels", "complaint"),
    [
        ({}, [1], "Cannot load level 1"),
        ({"easy/relu.py": DOUBLE}, [1], "Cannot load level 1"),
        ({"level1/relu.py": DOUBLE}, [1], "has no level1/<id>_<name>.py files"),
        ({"relu.py": DOUBLE, "train.py": "x = 1"}, [1], "train.py is not a KernelBench problem"),
        ({"relu.py": "def"}, [1], "relu.py is not valid Python"),
        ({"relu.py": DOUBLE}, [1, 2], "is flat"),
    ],
)
def test_a_folder_that_cannot_be_read_gets_the_layout(files, levels, complaint):
    with pytest.raises(InputError, match=f"(?s){complaint}.*FOLDER/relu.py.*FOLDER/level1/19_ReLU.py"):
        load_problems(folder_of(files), levels)


@pytest.mark.parametrize(
    ("inputs", "before", "after"),
    [
        ("torch.rand(N, N)", "N = 2048 * 2  # é", "N = 256  # é"),
        (
            "torch.rand(batch_size, c, h, w)",
            "batch_size = 112\nc, h, w = 3, 512, 2**9\nk = c * 100",
            "batch_size = 4\nc, h, w = 3, 32, 32\nk = c * 100",
        ),
        (
            "torch.rand(2, *shape)",
            "shape = (64, 64, 64, 7)\nsizes = [1024] * 20",
            "shape = (16, 16, 16, 7)\nsizes = [16] * 20",
        ),
        ("torch.rand(2, n)", "n = 8192\nnum_groups = 512\neps = 1e5", "n = 256\nnum_groups = 64\neps = 1e5"),
        ("torch.rand(2, n, 9, 9)", "n = 480\ngroups = 3", "n = 24\ngroups = 3"),
    ],
)
def test_shrinking_caps_sizes_and_nothing_else(inputs, before, after):
    assert shrunk(problem("return x * 4096", inputs, top=before)) == problem("return x * 4096", inputs, top=after)


def test_a_shrunk_problem_is_another_problem(problems):
    (problems / "level1/2_Large.py").write_text(problem("return x", "torch.rand(n)", top="n = 2**30"))
    assert [p.name for p in load_problems(str(problems), [1], shrink=True)] == ["1_Double", "2_Large (shrunk)"]


def test_every_builtin_problem_is_sound_and_its_reference_passes():
    runner, builtin = LocalRunner(), load_problems("builtin", [1])
    results = [
        runner.run(Request("check", p.source, p.source + "ModelNew = Model", Settings(perf_trials=1))) for p in builtin
    ]
    runner.close()
    assert [(result.outcome, result.flaws) for result in results] == [("correct", ())] * 12
