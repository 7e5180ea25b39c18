"""prime-rl's output folder, read as it grows. Only its files know a rollout's step, group and advantage.

`rollouts/step_N/train/all` holds what came back while step N was being collected, and `effective` what it trained on.
"""

import itertools
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ledger import events as ev
from ledger.errors import InputError
from ledger.events.record import new_id
from ledger.files import is_plain_utf8
from ledger.importers.episodes import Episodes, Placed, grouped
from ledger.importers.lines import Line, lines_of, settings_in
from ledger.importers.sink import Sink

log = logging.getLogger("ledger")
_FILES = ("train/all", "train/effective", "eval/all", "eval/effective")
_STEP = re.compile(r"step_(\d{1,9})")
# A run and one of its branches.
Branch = tuple[str, int]


def steps_in(folder: Path) -> list[int]:
    try:
        return sorted(int(found[1]) for found in map(_STEP.fullmatch, os.listdir(folder)) if found)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


@dataclass
class _Progress:
    """How far one file has been read. A resume puts another file in its place, perhaps with the same inode."""

    seen: tuple[int, int] = (0, 0)
    opening: bytes = b""
    offset: int = 0
    lines: int = 0
    branch: Branch | None = None


@dataclass
class Step:
    """The rollouts that came back during a step, or that it trained on."""

    run_id: str
    branch: int
    number: int
    rollout_ids: set[str] = field(default_factory=set)


class TrainingFolder:
    """`parent` is the run that this folder's first run was resumed from."""

    def __init__(self, sink: Sink, parent: str | None = None, *, following: bool = False) -> None:
        self._sink, self._parent, self._following = sink, parent, following
        self._episodes = Episodes(sink, settings_in(sink.path / "configs/resolved/orchestrator.json") or {})
        self._files: dict[tuple[int, str], _Progress] = {}
        self._owners: dict[int, Branch] = {}
        self._unfinished: dict[int, Step] = {}
        # How many times a file was found to have changed.
        self.reads = 0
        self._linked: set[str] = set()
        self._checkpoints: list[tuple[int, Branch | None]] = []

    def read(self) -> Iterator[Step]:
        """Import what is new, and yield each step once all that it trained on is in."""
        steps = steps_in(self._sink.path / "rollouts")
        for gone in self._owners.keys() - set(steps):
            del self._owners[gone]
            self._unfinished.pop(gone, None)
        for number in steps:
            grew = [name for name in _FILES if self._read_file(number, name)]
            trained = self._files.get((number, "train/effective"))
            whole = trained and trained.branch == self._owners.get(number) and trained.offset == trained.seen[0]
            # `effective` is written in one burst. It is over once the next step has begun, or the file is still.
            settled = number < steps[-1] or not self._following or "train/effective" not in grew
            if whole and settled and number in self._unfinished:
                yield self._unfinished.pop(number)
        self._link()
        self._list_checkpoints()

    def _read_file(self, number: int, name: str) -> bool:
        # Strings, because this runs for every file on every poll.
        where = f"{self._sink.path}/rollouts/step_{number}/{name}/traces.jsonl"
        for file in (where, f"{where}.gz"):
            try:
                stat = os.stat(file)  # noqa: PTH116
                progress = self._files.setdefault((number, name), _Progress())
                if progress.seen == (stat.st_size, stat.st_mtime_ns):
                    return False
                progress.seen = stat.st_size, stat.st_mtime_ns
                self.reads += 1
                self._import(Path(file), number, name, progress)
                return True
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        return False

    def _import(self, file: Path, number: int, name: str, progress: _Progress) -> None:
        def more(placed: Placed) -> Iterator[ev.Event]:
            if progress.branch is None or progress.branch[0] != placed.run_id:
                progress.branch = placed.run_id, self._branch(placed, number, name)
            facts = {"branch": progress.branch[1], "split": name.partition("/")[0]}
            if name != "eval/effective":
                yield from grouped(
                    placed, **facts, **{"arrived_step" if name.endswith("all") else "trained_step": number}
                )

        lines = self._new_lines(file, progress)
        for batch in self._episodes.add(file, f"rollouts/step_{number}/{name}/traces.jsonl", lines, more):
            self._sink.rollouts.update({placed.run_id: 0 for placed in batch})
            self._sink.rollouts.update(placed.run_id for placed in batch if name.endswith("all"))
            if batch and progress.branch and name.startswith("train"):
                if self._owners.get(number) != progress.branch or number not in self._unfinished:
                    self._unfinished[number] = Step(*progress.branch, number)
                self._owners[number] = progress.branch
                self._unfinished[number].rollout_ids.update(placed.rollout_id for placed in batch)

    def _new_lines(self, file: Path, progress: _Progress) -> Iterator[Line]:
        with file.open("rb") as stream:
            opening = stream.read(64)
            if not opening.startswith(progress.opening) or progress.seen[0] < progress.offset:
                progress.offset, progress.lines, progress.branch = 0, 0, None
            progress.opening = opening
            if not is_plain_utf8(opening):
                yield from lines_of(file)
                progress.offset = progress.seen[0]
                return
            stream.seek(progress.offset)
            for raw in stream:
                line = Line(progress.lines + 1, raw.decode("utf-8", "surrogateescape"))
                if not line.whole:
                    if not self._following:
                        log.warning("%s: line %d is only half written. Import again for it.", file, line.number)
                    return
                progress.offset += len(raw)
                progress.lines += raw.endswith(b"\n")
                if line.raw.strip():
                    yield line

    def _branch(self, first: Placed, number: int, name: str) -> int:
        """The branch that has this file. A file in another's place starts a new one."""
        earlier = range(number - (name == "train/all"), -1, -1)
        run_id, least = next((self._owners[n] for n in earlier if n in self._owners), (None, 0))
        least = least if run_id == first.run_id else 0
        if name.startswith("eval"):
            return least
        store, episode = self._sink.store, first.episode["id"]
        for branch in itertools.count(least):
            found = store.get(ev.StepFound, first.run_id, branch, number, name)
            if found and found.first_episode == episode:
                return branch
            # A later branch may have begun at this step, on one that never reached it.
            if not found and not store.get(ev.StepFound, first.run_id, branch + 1, number, name):
                self._sink.append(
                    [ev.StepFound(run_id=first.run_id, branch=branch, step=number, file=name, first_episode=episode)]
                )
                return branch
        raise AssertionError

    def _link(self) -> None:
        """Runs that follow one another in a folder are parent and child."""
        runs = list(dict.fromkeys(self._owners[number][0] for number in sorted(self._owners)))
        if self._parent and self._parent not in runs:
            runs.insert(0, self._parent)
        for parent, run_id in itertools.pairwise(runs):
            if run_id not in self._linked:
                self._linked.add(run_id)
                link = self._sink.store.find(ev.RunLinked, run_id, last=True)
                if not link or link.parent_run_id != parent:
                    self._sink.append([ev.RunLinked(run_id=run_id, link_id=new_id(), parent_run_id=parent)])

    def _list_checkpoints(self) -> None:
        folder = self._sink.path / "checkpoints"
        saved = [(number, self._owner_of_checkpoint(folder, number)) for number in steps_in(folder)]
        if saved == self._checkpoints or not folder.is_dir():
            return
        self._checkpoints = saved
        for run_id in sorted({run_id for run_id, _ in self._owners.values()}):
            earlier = self._sink.store.find(ev.CheckpointsListed, ev.CheckpointsListed.id_for(run_id), last=True)
            held = {checkpoint.step: checkpoint for checkpoint in earlier.checkpoints} if earlier else {}
            # A resume leaves the abandoned steps' checkpoints, and they are the old branch's until overwritten.
            listed = tuple(
                ev.Checkpoint(branch=owner[1], step=number) if owner else held[number]
                for number, owner in saved
                if (owner[0] == run_id if owner else number in held)
            )
            if listed != (earlier.checkpoints if earlier else ()):
                listing = earlier.listing + 1 if earlier else 1
                self._sink.append([ev.CheckpointsListed(run_id=run_id, listing=listing, checkpoints=listed)])

    def _owner_of_checkpoint(self, folder: Path, number: int) -> Branch | None:
        """The orchestrator runs up to two steps ahead of the trainer, and saves its own state first."""
        owner, trained = self._owners.get(number), self._files.get((number, "train/effective"))
        if not owner or not trained or trained.branch != owner:
            return None
        try:
            weights = [path for path in (folder / f"step_{number}").iterdir() if path.name != "orchestrator"]
            if not weights and (folder / f"step_{number}/orchestrator").exists():
                return None
            if weights and number + 2 >= max(self._owners) and len(set(self._owners.values())) > 1:
                written = max(file.stat().st_mtime_ns for path in weights for file in (path, *path.glob("*")))
                return owner if written >= trained.seen[1] else None
        except OSError:
            return None
        return owner
