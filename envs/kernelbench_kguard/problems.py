"""KernelBench's problems, from Hugging Face, a local copy of that data set, a folder, or this package."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelbench_kguard import builtin
from kernelbench_kguard.shrink import shrunk
from ledger.errors import InputError
from ledger.files import read_text

_COLUMNS = ("code", "level", "name", "problem_id")
_ELSEWHERE = """Set `problems` to "builtin", or to a folder that is laid out in one of these ways:
    FOLDER/relu.py                        flat: a file for each problem
    FOLDER/level1/19_ReLU.py              a folder for each level
    FOLDER/KernelBench/level1/19_ReLU.py  a checkout of KernelBench
Each file defines Model, get_inputs and get_init_inputs."""


@dataclass(frozen=True)
class Problem:
    name: str
    source: str
    level: int | None = None
    number: int | None = None

    def shrunk(self) -> "Problem":
        """Other sizes make another problem, so it gets another name."""
        source = shrunk(self.source)
        return self if source == self.source else replace(self, name=f"{self.name} (shrunk)", source=source)


def load_problems(where: str, levels: Sequence[int], *, shrink: bool = False) -> list[Problem]:
    levels = list(dict.fromkeys(levels))
    problems = [problem for level in levels for problem in _level(where, level, only_level=len(levels) == 1)]
    return [problem.shrunk() for problem in problems] if shrink else problems


def read_problem(path: Path, level: int | None = None) -> Problem:
    number = re.match(r"\d+", path.name)
    return _checked(Problem(path.stem, read_text(path), level, int(number[0]) if number else None), str(path))


def _checked(problem: Problem, origin: str) -> Problem:
    try:
        tree = ast.parse(problem.source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{origin} is not valid Python: {error}") from None
    defined = {getattr(node, "asname", None) or getattr(node, "name", None) for node in ast.walk(tree)}
    defined |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    if missing := [name for name in ("Model", "get_inputs", "get_init_inputs") if name not in defined]:
        raise InputError(f"{origin} is not a KernelBench problem: it does not define {' or '.join(missing)}.")
    return problem


def _level(where: str, level: int, only_level: bool) -> list[Problem]:
    if where == "builtin":
        if level != 1:
            raise InputError(f"The builtin problems are all level 1, so there is no level {level}.")
        return [Problem(name, source, 1, number) for number, (name, source) in enumerate(builtin.PROBLEMS.items(), 1)]
    folder = Path(where).expanduser()
    if not folder.is_dir():
        if folder.exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", where):
            raise InputError(f"There is no folder of problems at {where}. {_ELSEWHERE}")
        return _from_dataset(where, level)

    for root in (
        folder / "KernelBench",
        folder,
        *([folder.parent] if re.fullmatch(r"level\d+", folder.name) else []),
    ):
        if found := sorted(path.name for path in root.glob("level*") if re.fullmatch(r"level\d+", path.name)):
            files = [file for file in (root / f"level{level}").glob("*.py") if file.name[0].isdigit()]
            if not files:
                lack = f"{root} has no level{level}/<id>_<name>.py files. Its folders are {', '.join(found)}."
                raise InputError(f"{lack} {_ELSEWHERE}")
            return _read_all(files, level)
    files = [file for file in folder.glob("*.py") if not file.name.startswith(("_", "."))]
    # A copy of the data set may have scripts beside its splits.
    if files and not any(folder.glob("level_*")) and not any(folder.glob("data/level_*")):
        if not only_level:
            raise InputError(f"{folder} is flat, so its problems have one level, and `levels` names more. {_ELSEWHERE}")
        return _read_all(files, level)
    return _from_dataset(str(folder), level)


def _read_all(files: Sequence[Path], level: int) -> list[Problem]:
    try:
        problems = [read_problem(file, level) for file in sorted(files)]
    except InputError as error:
        raise InputError(f"{error}\n{_ELSEWHERE}") from None
    return sorted(problems, key=lambda problem: (problem.number is None, problem.number, problem.name))


def _from_dataset(name: str, level: int) -> list[Problem]:
    import datasets

    try:
        rows = datasets.load_dataset(name, split=f"level_{level}")
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot load level {level} of the data set {name} ({cause}). {_ELSEWHERE}") from None
    if missing := [column for column in _COLUMNS if column not in rows.column_names]:
        raise InputError(f"The data set {name} is not KernelBench: it has no column {', '.join(missing)}.")
    problems = [
        _checked(Problem(row["name"], row["code"] or "", level, row["problem_id"]), f"{row['name']} in {name}")
        for row in rows
    ]
    return sorted(problems, key=lambda problem: problem.number or 0)
