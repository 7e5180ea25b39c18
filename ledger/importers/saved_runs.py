"""Finding saved runs in a folder tree, telling their formats apart, and importing each."""

import itertools
import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ledger.errors import InputError
from ledger.files import read_text
from ledger.importers.episodes import import_traces, is_episode
from ledger.importers.kernelbench import import_folder
from ledger.importers.kernelbench_files import CONFIG, KERNEL_FILE, RESULTS, read_baselines, read_folder
from ledger.importers.lines import lines_of
from ledger.importers.prime_rl import Step, TrainingFolder, steps_in
from ledger.importers.results import import_results, is_result
from ledger.importers.sink import ImportSummary, Sink
from ledger.store import Store

log = logging.getLogger("ledger")
_SAVED = re.compile(r"(results|traces)\.jsonl(\.gz)?")
POLL_S = 0.5
_LINES_TO_TELL = 1000


@dataclass(frozen=True)
class Saved:
    path: Path
    format: Literal["results", "traces", "prime-rl", "kernelbench"]


def import_runs(
    store: Store,
    paths: Sequence[Path],
    baseline: Path | None,
    parent: str | None,
    progress: Callable[[int, int], None],
    each_step: Callable[[Step], None] = lambda _: None,
) -> list[ImportSummary]:
    """Every path is looked through before anything is written, so a mistake in one changes nothing."""
    baselines = read_baselines(baseline) if baseline else None
    if baselines and baselines.unusable:
        log.warning("%s gives no usable time for %s.", baseline, _some(baselines.unusable))
    found = list(dict.fromkeys(saved for path in paths for saved in find(path)))
    if parent and sum(saved.format == "prime-rl" for saved in found) != 1:
        raise InputError("--parent goes with exactly one prime-rl output folder.")
    folders = {saved.path: read_folder(saved.path) for saved in found if saved.format == "kernelbench"}
    summaries = []
    for number, saved in enumerate(found):
        sink, done = Sink(store, saved.path), 0
        if saved.format == "prime-rl":
            size = len(steps_in(saved.path / "rollouts"))
        else:
            size = len(folders[saved.path].kernels) if saved.path in folders else saved.path.stat().st_size

        def advance(amount: int, before: int = number, size: int = size) -> None:
            nonlocal done
            done += amount
            progress(round(100 * (before + min(done / max(size, 1), 1)) / len(found)), 100)

        if saved.format == "kernelbench":
            import_folder(sink, folders[saved.path], baselines, advance)
        elif saved.format == "prime-rl":
            for step in TrainingFolder(sink, parent).read():
                each_step(step)
                advance(1)
        else:
            (import_results if saved.format == "results" else import_traces)(sink, advance)
        summaries += sink.summaries()
    return summaries


def follow(
    store: Store, path: Path, parent: str | None, each_step: Callable[[Step], None], stop_after: float | None
) -> None:
    """Until it is interrupted, or has seen nothing new for `stop_after` seconds. The trainer may not have begun."""
    if not (path / "rollouts").exists():
        if path.exists() and not path.is_dir():
            raise InputError(f"--follow takes prime-rl's output folder, and {path} is a file.")
        log.warning("%s has no rollouts/step_N folder yet. Waiting for one.", path)
    sink = Sink(store, path.resolve())
    folder, changed_at, seen = TrainingFolder(sink, parent, following=True), time.monotonic(), 0
    while True:
        for step in folder.read():
            each_step(step)
        if seen != folder.reads:
            changed_at, seen = time.monotonic(), folder.reads
        elif stop_after is not None and time.monotonic() - changed_at >= stop_after:
            return
        time.sleep(POLL_S)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def find(path: Path) -> list[Saved]:
    """A file in a tree that cannot be imported is a warning, unless there is nothing else."""
    if not path.exists():
        raise InputError(f"There is nothing at {path}.")
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path} is not a regular file. Save it first: an import reads a file twice.")
        if path.name not in (RESULTS, CONFIG, "metadata.json") and not KERNEL_FILE.fullmatch(path.name):
            return [_recognise(path)]
        path = path.parent
    if path.resolve().name == "rollouts" and steps_in(path):
        path = path.resolve().parent
    found, problems, skipped = [], [], []
    for name, subfolders, files in os.walk(path, onerror=_unreadable):
        folder = Path(name)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if "rollouts" in subfolders and steps_in(folder / "rollouts"):
            found.append(Saved(folder.resolve(), "prime-rl"))
            subfolders[:] = [name for name in subfolders if name not in ("rollouts", "checkpoints", "broadcasts")]
        if any(map(KERNEL_FILE.fullmatch, files)):
            found.append(Saved(folder.resolve(), "kernelbench"))
        elif any(name in (RESULTS, CONFIG) or name.endswith("_kernel.py") for name in files):
            skipped.append(f"Skipped {folder}: it has no level_L_problem_P_sample_S_kernel.py files.")
        for file in sorted(filter(_SAVED.fullmatch, files)):
            try:
                found.append(_recognise(folder / file))
            except InputError as error:
                problems.append(str(error))
    if not found and not problems:
        raise InputError(
            f"Found no saved run in {path}: no results.jsonl, traces.jsonl, rollouts/step_N folder or "
            "level_L_problem_P_sample_S_kernel.py file. Name a file itself if it is called something else."
        )
    for problem in (*skipped, *(problems if found else problems[:-1])):
        log.warning("%s", problem)
    if not found:
        raise InputError(problems[-1])
    return found


def _recognise(path: Path) -> Saved:
    first = None
    for line in itertools.islice(lines_of(path, quiet=True), _LINES_TO_TELL):
        first = first or line
        if isinstance(line.parsed, dict) and (is_episode(line.parsed) or is_result(line.parsed)):
            return Saved(path.resolve(), "traces" if is_episode(line.parsed) else "results")
    if first is None or first.raw.startswith("version https://git-lfs"):
        # It raises, and names the cause.
        read_text(path)
    assert first
    if first.raw.strip() in ("[", "{") or first.raw.lstrip().startswith("[{"):
        cause = "it is one JSON document, and a saved run has one object on each line"
    elif isinstance(first.parsed, str):
        cause = f"line {first.number} cannot be read, because {first.parsed}"
    else:
        cause = f"its rows have neither `reward` nor `traces`, but {_some([*first.parsed]) or 'nothing'}"
    raise InputError(f"{path} is in an unknown format: {cause}.")


def _unreadable(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")
