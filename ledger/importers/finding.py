"""Finding saved runs in a folder tree, and giving each to the format that recognises it."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ledger.buckets import mirrored
from ledger.errors import InputError
from ledger.extending import Importer, offered
from ledger.files import read_text, scratch_folder
from ledger.importers.identity import Unsettled
from ledger.importers.lines import lines_of
from ledger.importers.registry import any_table, formats, having
from ledger.importers.sink import ImportSummary, Options, Sink
from ledger.importers.tabular.columns import select_to_try
from ledger.importers.tabular.delimited import is_delimited
from ledger.importers.tabular.tables import first_rows, is_parquet
from ledger.store import Store

log = logging.getLogger("ledger")
# The files in a tree that may be runs.
_PERHAPS = re.compile(r".*\.(jsonl|ndjson|json|parquet)(\.(gz|zst|xz|bz2))?", re.IGNORECASE)


@dataclass(frozen=True)
class Saved:
    path: Path
    format: Importer
    # Whether the user named it, or only a folder above it.
    named: bool = field(default=True, compare=False)


def reachable(paths: Sequence[Path], *, following: bool = False) -> AbstractContextManager[list[Path]]:
    """The paths, with a mirror in place of each bucket's URL. Another package's format may open files in any way."""
    return mirrored(paths, scratch_folder, following=following, whole=bool(offered("ledger.importers")))


def saved_in(paths: Sequence[Path], options: Options) -> list[Saved]:
    """Every path is looked through before anything is written, so a mistake in one changes nothing."""
    if options.select and (others := [path for path in paths if not path.is_file()]):
        raise InputError(f"--select takes files, and {others[0]} is not one.")
    each = ([Saved(path.resolve(), any_table())] if options.select else _find(path) for path in paths)
    found = list(dict.fromkeys(saved for own in each for saved in own))
    if options.into is not None and not re.fullmatch("[!-~]{1,200}", options.into):
        raise InputError("--into takes a run's whole id: 1 to 200 printable ASCII characters, with no space.")
    if options.into and len(found) != 1:
        raise InputError(f"--into goes with one saved run, and there are {len(found)} here.")
    check_options(found, options)
    return found


def check_options(found: Sequence[Saved], options: Options) -> None:
    for format, check in having("check").items():
        check([saved.path for saved in found if saved.format is format], options)


def import_saved(
    store: Store, found: Sequence[Saved], options: Options, progress: Callable[[int, int], None]
) -> list[ImportSummary]:
    summaries, problems = [], list[InputError]()
    for number, saved in enumerate(found):
        sink, done = Sink(store, saved.path, options), 0

        def advance(amount: int, before: int = number, sink: Sink = sink) -> None:
            nonlocal done
            done += amount
            progress(round(100 * (before + min(done / max(sink.size, 1), 1)) / len(found)), 100)

        try:
            saved.format.read(sink, advance)
        except InputError as error:
            if saved.named or sink.new or isinstance(error, Unsettled):
                raise
            problems.append(error)
        else:
            summaries += sink.finish()
            for _, step in sorted(sink.steps.items()):
                options.each_step(step)
    _warn_or_raise(problems, found_some=bool(summaries))
    return summaries


def _warn_or_raise(problems: Sequence[InputError], *, found_some: bool) -> None:
    """A file in a tree that cannot be imported is a warning, unless there is nothing else."""
    for problem in problems if found_some else problems[:-1]:
        log.warning("%s", problem)
    if problems and not found_some:
        raise problems[-1]


def root_of(path: Path) -> Path:
    return next(filter(None, (own(path) for own in having("root_of").values())), path)


def _find(path: Path) -> list[Saved]:
    if not path.exists():
        raise InputError(f"There is nothing at {path}.")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save it first: an import reads a file twice.")
    if not (path := root_of(path)).is_dir():
        return [recognised(path) or _refuse(path)]
    found, problems, skipped = list[Saved](), list[InputError](), list[str]()
    for name, subfolders, files in os.walk(path, onerror=_unreadable):
        folder = Path(name)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if saved := recognised(folder):
            found.append(saved)
            if owns := having("OWNS").get(saved.format):
                subfolders[:], files = (
                    [name for name in names if not owns.fullmatch(name)] for names in (subfolders, files)
                )
        else:
            reasons = (why_not(folder, files) for why_not in having("why_not").values())
            skipped += [f"Skipped {folder}: {reason}." for reason in reasons if reason]
        for file in (folder / name for name in sorted(files) if not name.startswith(".")):
            try:
                found += _in_a_tree(file, skipped)
            except InputError as error:
                problems.append(error)
    if not found and not problems:
        raise InputError(
            " ".join([f"Found no saved run in {path}. Name a file itself to be told why it is not one.", *skipped[:3]])
        )
    for reason in skipped:
        log.warning("%s", reason)
    _warn_or_raise(problems, found_some=bool(found))
    return [replace(saved, named=saved.path == path.resolve()) for saved in found]


def _in_a_tree(file: Path, skipped: list[str]) -> list[Saved]:
    if any(names.fullmatch(file.name) for names in having("FILES").values()):
        return [recognised(file) or _refuse(file)]
    if not _PERHAPS.fullmatch(file.name) or not file.is_file():
        return []
    saved = recognised(file)
    if saved and saved.format is not any_table():
        return [saved]
    # Chat rows with no reward are more likely a data set than a run.
    rewarded = ".json" not in file.suffixes and any("reward" in row for row in first_rows(file, 20))
    if rewarded:
        return [saved or _refuse(file)]
    if saved:
        skipped.append(f"Skipped {file}: its rows have no `reward`. Name it to import it all the same.")
    return []


def recognised(path: Path) -> Saved | None:
    if not (format := next((format for format in formats() if format.recognise(path)), None)):
        return None
    own = having("root_of").get(format)
    return Saved(((own and own(path)) or path).resolve(), format)


def _refuse(path: Path) -> Saved:
    row, first = next(first_rows(path), None), None if is_parquet(path) else next(lines_of(path, quiet=True), None)
    if not is_parquet(path) and (first is None or first.raw.startswith("version https://git-lfs")):
        # It raises, and names the cause.
        read_text(path)
    if first and (first.raw.strip() in ("[", "{") or first.raw.lstrip().startswith("[{")):
        cause = "it is one JSON document, and a saved run has one object on each line. --select can read a list"
    elif row is not None:
        cause = f"its rows have neither `completion` nor `messages`. {select_to_try(row)}"
    elif is_delimited(path):
        cause = "it has no row below its header that can be read"
    elif first:
        cause = f"line {first.number} cannot be read, because {first.parsed}. A table in CSV is named *.csv"
    else:
        cause = "it has no rows"
    raise InputError(f"{path} is in an unknown format: {cause}.")


def _unreadable(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")
