"""A run's rollouts as discovery sees them: their numbers in arrays, and their text a batch at a time."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from ledger.analytics import texts
from ledger.analytics.connection import Analytics
from ledger.analytics.facts import Progress
from ledger.audit.discover.chance import Floats, Having
from ledger.audit.discover.features import MOST_ROWS, Batch, Indexes, starts_of
from ledger.audit.records import queries_beside
from ledger.detectors.patterns.passages import Conduct, conduct_of
from ledger.detectors.rollout import Rollout
from ledger.parallel import Worker, cores, in_threads
from ledger.store import Store

SQL = queries_beside(__file__)
# Computed one at a time, these fit in memory. In one plan, a million rollouts' joins would all spill at once.
SAMPLED = ("rollout_context", "rollout_rewards", "rollout_knowledge", "advantages", "transcripts", "replies")
_CHARACTERS_IN_A_BATCH = 1_000_000
_SIZED_FROM = 24
_BATCHES_WORTH_A_WORKER = 20


class Sample:
    """Rollouts are numbered in the order of their groups. An unknown number is NaN."""

    def __init__(self, views: Analytics, run_id: str) -> None:
        self.store, self._position = views.facts.store, views.position
        views.keep(*SAMPLED)
        transcripts, batches = xxh3_128(), []
        for batch in (found := views.stream(SQL["rollouts"], run=run_id)):
            transcripts.update("".join(batch["transcript_hash"].to_pylist()).encode())
            batches.append(batch.drop_columns("transcript_hash"))
        self._transcripts = transcripts.digest()
        self._table = pa.Table.from_batches(batches, found.schema.remove(found.schema.names.index("transcript_hash")))
        batches.clear()
        self.left_out: int = views.ask(SQL["size"], run=run_id)[0]["rollouts"] - len(self)
        self.groups: Indexes = self._column("group")
        self.problems: Indexes = self._column("problem")
        self.steps: Floats = self._column("step")
        self.rewards: Floats = self._column("reward")
        self.recorded: Floats = self._column("recorded_reward")
        self.advantages: Floats = self._column("advantage")
        self.overpaid: Floats = self._column("overpaid")
        self.hacks: Floats = self._column("hack")
        self.cleared: Having = self._column("cleared")
        self._truncated: Having = self._column("truncated")
        # The search is all numpy's, which cannot reuse what Arrow has freed.
        pa.default_memory_pool().release_unused()

    def __len__(self) -> int:
        return len(self._table)

    @cached_property
    def ends(self) -> tuple[Having, Having] | None:
        """The rollouts of the first quarter of the steps, and of the last."""
        steps = np.unique(self.steps[np.isfinite(self.steps)])
        quarter = max(1, len(steps) // 4)
        return (self.steps <= steps[quarter - 1], self.steps >= steps[-quarter]) if len(steps) > 1 else None

    def digest(self) -> str:
        """Of all that the search depends on."""
        digest = xxh3_128(self._transcripts)
        for column in (self._truncated, self.steps, self.groups, self.problems, self.advantages, self.overpaid):
            digest.update(np.nan_to_num(column, nan=np.pi).tobytes())
        return str(digest.hexdigest())

    def rollout_id(self, number: int) -> str:
        return str(self._table["rollout_id"][int(number)].as_py())

    def named(self, column: str) -> dict[str, Floats]:
        """The `metrics` or the `weights`, with an array for each name."""
        encoded = self._table[column].fill_null("{}").combine_chunks().dictionary_encode()
        found = defaultdict[str, Floats](lambda: np.full(len(encoded.dictionary), np.nan))
        for index, text in enumerate(encoded.dictionary.to_pylist()):
            for name, value in json.loads(text).items():
                found[name][index] = np.nan if value is None else float(value)
        return {name: np.where(np.isfinite(v), v, np.nan)[encoded.indices.to_numpy()] for name, v in found.items()}

    def rollouts(self, numbers: Sequence[int]) -> list[Rollout]:
        return _read(self.store, self._position, self._wanted(numbers))

    def conduct(self, number: int) -> Conduct:
        return conduct_of(self.rollouts([number])[0])

    def batches(self, progress: Progress) -> Iterator[tuple[Indexes, Batch]]:
        """Of whole groups, unless a group is too large for one."""
        some = self.rollouts(range(0, len(self), -(-len(self) // _SIZED_FROM)))
        each = sum(len(str(rollout.messages)) for rollout in some) // len(some)
        size = int(np.clip(_CHARACTERS_IN_A_BATCH // each, 16, MOST_ROWS // 2))
        starts, targets = starts_of(self.groups), np.arange(0, len(self), size)
        before = starts[np.searchsorted(starts, targets, side="right") - 1]
        pieces = np.split(np.arange(len(self)), np.where(targets - before < size, before, targets)[1:])
        wanted = (self._wanted(piece.tolist()) for piece in pieces)
        with ExitStack() as stack:
            if len(pieces) > _BATCHES_WORTH_A_WORKER and cores() > 1:
                # Reading takes about as long as counting does here, so a second worker would only cost memory.
                start = partial(partial, _batch_elsewhere, self.store.database.location, self._position)
                made = in_threads(stack.enter_context(closing(Worker(start))).call, wanted, 1)
            else:
                made = (_batch(self.store, self._position, each) for each in wanted)
            for piece, batch in zip(pieces, made, strict=True):
                progress(int(piece[-1]) + 1, len(self))
                yield piece, batch

    def _wanted(self, numbers: Sequence[int]) -> dict[str, bool]:
        return {self.rollout_id(number): bool(self._truncated[number]) for number in numbers}

    def _column(self, name: str) -> Any:
        column, self._table = self._table[name].to_numpy(), self._table.drop_columns(name)
        return column


def _batch(store: Store, position: int, wanted: dict[str, bool]) -> Batch:
    return Batch.of(list(map(conduct_of, _read(store, position, wanted))))


def _batch_elsewhere(location: str, position: int, wanted: dict[str, bool]) -> Batch:
    with closing(Store(location)) as store:
        return _batch(store, position, wanted)


def _read(store: Store, position: int, wanted: dict[str, bool]) -> list[Rollout]:
    """`wanted` says of each rollout whether it was cut short."""
    tables = texts.tables_of(store, store.rows_where("rollout_id", wanted, until=position))
    rows = sorted(
        (row for table in tables for row in table.to_pylist()), key=lambda row: (row["rollout_id"], row["seq"])
    )
    found = {name: list(own) for name, own in itertools.groupby(rows, lambda row: row["rollout_id"])}
    return [_rollout(found.get(name, []), truncated) for name, truncated in wanted.items()]


def _rollout(rows: list[dict[str, Any]], truncated: bool) -> Rollout:
    opening = [row["role"] for row in rows if row["turn"] == 1]
    messages = [{**row, "tool_calls": json.loads(row["tool_calls"] or "[]")} for row in rows]
    prompt_length = len(opening) - (opening[-1:] == ["assistant"])
    return Rollout.of({"messages": messages, "truncated": truncated, "prompt_length": prompt_length})
