"""A file's rows, drafted into a temporary database. Their ids depend on all of them, so none can be stored before."""

import itertools
import pickle
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ledger import events as ev
from ledger.events.packs import Said
from ledger.importers.elsewhere import scrubbing_in_processes
from ledger.importers.identity import Seen, digest_of, likeness_of
from ledger.importers.lines import MISSHAPEN, Line, why_misshapen
from ledger.importers.marks import SOURCE_KEY, Mark, mark_of
from ledger.importers.tabular.columns import Draft, Row, draft_of, events_of, step_in
from ledger.parallel import batches_of, in_threads

_BATCH_ROWS, _BATCH_BYTES = 256, 2 * 2**20
_SEEN = "coalesce(exported, origin), rollout, likeness, counts"
Shape = Callable[[Row], Row]


@dataclass(frozen=True)
class SavedRow:
    """A row, and where it was found. `name` is how the ledger knows its file."""

    file: Path
    name: str
    line: Line
    # JSON that tells it from other rollouts, for a row that an importer built. Otherwise the line itself does.
    identity: object = None
    # Columns that follow from where the row was found. They are no part of its identity.
    told: Row = field(default_factory=dict)
    # Why it is no rollout, if it is none.
    left_out: str | None = None


class LeftOut(ValueError):
    """Raised by a `shape` for a row that is whole, but is no rollout."""


class Part(NamedTuple):
    """What a row says of the part of the run that it is in. Only an exported row knows the part's name."""

    env: str | None
    model: str | None
    name: str | None = None


class Drafted(NamedTuple):
    file: str
    name: str
    number: int
    draft: Draft | None
    # For a row with no draft: why it has none, and the line if it could not be read.
    why: str = ""
    unread: str | None = None
    part: Part | None = None
    # The part that its export names.
    exported: Part | None = None
    size: int = 0


class _Indexed(NamedTuple):
    digest: str | None
    likeness: str | None
    stepped: bool
    part: Part | None
    exported: Part | None
    mark: Mark | None
    # A pickle of its `Drafted`.
    content: bytes


class Drafts:
    """Rows are sorted by the run that their marks name, which is None for rows with no marks."""

    def __init__(self) -> None:
        self._index = sqlite3.connect("")
        self._index.executescript("""
            PRAGMA page_size = 65536; PRAGMA journal_mode = OFF;
            CREATE TABLE seen (number INTEGER PRIMARY KEY, digest, likeness, counts, run, rollout, exported);
            CREATE TABLE drafts (content)
        """)
        # By run: the parts that its rows name, and those that their exports name.
        self.parts: dict[str | None, set[Part]] = defaultdict(set)
        self.exported_parts: dict[str | None, set[Part]] = defaultdict(set)
        self.stepped: set[str | None] = set()
        self.files: set[Path] = set()
        # Whether each draft follows from its row alone, so that this release always reads it the same.
        self.constant = False

    def fill(
        self, rows: Iterable[SavedRow], shape: Shape, *, trusted: bool, portable: bool, saved_at: float | None
    ) -> None:
        self.constant, met = portable, Counter[str | None]()
        batches, draft = (
            batches_of(rows, self._note, _BATCH_BYTES, _BATCH_ROWS),
            partial(_drafts, shape, trusted, saved_at),
        )
        for batch in scrubbing_in_processes(draft, batches) if portable else in_threads(draft, batches):
            seen = []
            for digest, likeness, stepped, part, exported, mark, _ in batch:
                run, rollout, source = mark or (None, None, None)
                met[likeness] += 1
                likeness = likeness and f"{likeness}.{met[likeness]}"
                seen.append((digest, likeness, part is not None, run, rollout, source and source.origin))
                if part:
                    self.parts[run].add(part)
                if exported:
                    self.exported_parts[run].add(exported)
                if stepped:
                    self.stepped.add(run)
            self._index.executemany("INSERT INTO seen VALUES (NULL, ?, ?, ?, ?, ?, ?)", seen)
            self._index.executemany("INSERT INTO drafts VALUES (?)", [(row.content,) for row in batch])
        self._index.executescript("""
            CREATE TABLE rows (number INTEGER PRIMARY KEY, origin, likeness, counts, run, rollout, exported);
            INSERT INTO rows SELECT
                number, digest || '.' || row_number() OVER (PARTITION BY digest ORDER BY number),
                likeness, counts, run, rollout, exported
            FROM seen;
            CREATE INDEX by_run ON rows (run)
        """)

    def _note(self, row: SavedRow) -> int:
        """Returns its size."""
        self.files.add(row.file)
        self.constant &= row.identity is None and not row.told and not row.left_out
        return row.line.size

    def names_each_rollout_once(self, run: str) -> bool:
        query = "SELECT count(DISTINCT rollout) = count(*) FROM rows WHERE run = ?"
        return bool(self._index.execute(query, [run]).fetchone()[0])

    def has_exported_origins(self, run: str | None) -> bool:
        return bool(self._index.execute("SELECT 1 FROM rows WHERE run = ? AND exported NOT NULL", [run]).fetchone())

    def forget_marks(self, run: str) -> None:
        self._index.execute("UPDATE rows SET run = NULL, rollout = NULL, exported = NULL WHERE run = ?", [run])
        self.parts[None] |= self.parts.pop(run)
        self.exported_parts.pop(run, None)
        self.stepped |= {None} if run in self.stepped else set()

    def seen(self, run: str | None) -> Iterator[Seen]:
        query = f"SELECT {_SEEN} FROM rows WHERE run IS ? AND origin NOT NULL ORDER BY number"
        return itertools.starmap(Seen, self._index.execute(query, [run]))

    def batches(self, run: str | None) -> Iterator[list[tuple[Seen, bytes]]]:
        """In the order of the file, for `drafted_in`. A line that is no row has no origin."""
        query = f"SELECT {_SEEN}, content FROM rows JOIN drafts ON drafts.rowid = number WHERE run IS ? ORDER BY number"
        for batch in batches_of(self._index.execute(query, [run]), lambda row: len(row[-1]), _BATCH_BYTES, _BATCH_ROWS):
            yield [(Seen(*row[:-1]), row[-1]) for row in batch]

    def close(self) -> None:
        self._index.close()


def _pickled(row: Drafted) -> bytes:
    """As plain tuples. Looking up its classes by name would take longer than all the rest."""
    if draft := row.draft:
        turns, pack = [list(map(tuple, turn)) for turn in draft.turns], draft.pack
        plain = (draft.row, turns, draft.asked, pack and (pack.hash, pack.frame), draft.transcript, draft.kernels)
    parts = (part and tuple(part) for part in (row.part, row.exported))
    return pickle.dumps((*row[:3], draft and plain, row.why, row.unread, *parts))


def drafted_in(saved: bytes) -> Drafted:
    file, name, number, draft, why, unread, part, exported = pickle.loads(saved)
    if draft:
        row, turns, asked, pack, transcript, kernels = draft
        turns = [list(map(Said._make, turn)) for turn in turns]
        draft = Draft(row, turns, asked, pack and ev.Blob(pack[0], frame=pack[1]), transcript, kernels)
    parts = (part and Part(*part), exported and Part(*exported))
    return Drafted(file, name, number, draft, why, unread, *parts, len(saved))


def _drafts(shape: Shape, trusted: bool, saved_at: float | None, batch: list[SavedRow]) -> list[_Indexed]:
    return [_draft(row, shape, trusted, saved_at) for row in batch]


def _draft(saved: SavedRow, shape: Shape, trusted: bool, saved_at: float | None) -> _Indexed:
    line, keyed, digest = saved.line, saved.identity is not None, None
    place = (str(saved.file), saved.name, line.number)
    try:
        if isinstance(line.parsed, str):
            raise ValueError(line.parsed)
        digest = digest_of(saved.identity if keyed else line.parsed, keyed=keyed)
        if saved.left_out:
            raise LeftOut(saved.left_out)
        row = {**shape(line.parsed), **saved.told}
        mark = mark_of(row)
        row.pop(SOURCE_KEY, None)
        draft = draft_of(row, trusted=trusted)
        part = Part(*(value if isinstance(value, str) and value else None for value in map(row.get, ("env", "model"))))
        source = mark.source if mark else None
        exported = Part(source.env, source.model, source.part) if source else None
        content = _pickled(Drafted(*place, draft, part=part, exported=exported))
        likeness = _likeness(draft, saved_at) if keyed else None
        return _Indexed(digest, likeness, step_in(row) is not None, part, exported, mark, content)
    except LeftOut as error:
        drafted = Drafted(*place, None, str(error))
    except MISSHAPEN as error:
        drafted = Drafted(*place, None, why_misshapen(error), line.text)
    return _Indexed(digest, None, False, None, None, None, _pickled(drafted))


def _likeness(draft: Draft, saved_at: float | None) -> str:
    start, first = itertools.islice(events_of(draft, {"run_id": "-", "rollout_id": "-"}, saved_at), 2)
    assert isinstance(start, ev.RolloutStarted)
    return likeness_of(start, first)
