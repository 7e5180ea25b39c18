"""Arrays that check each access: its bounds, whether it races, and whether the cell was ever written."""

import math
import operator
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from modal_runner.puzzles.fault import Fault
from modal_runner.puzzles.garbage import Garbage, current_line

TYPECODES = {"float32": "f", "float64": "d", "int32": "i", "int64": "q", "uint32": "I", "boolean": "B"}
_VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}
_CONFLICTS = {"read": ("write", "atomic"), "write": ("write", "atomic", "read"), "atomic": ("write", "read")}


class Thread(NamedTuple):
    block: tuple[int, ...]
    place: tuple[int, ...]

    def __str__(self) -> str:
        index, block = (str(point[0]) if len(point) == 1 else str(point) for point in (self.place, self.block))
        return f"thread {index} of block {block}"


@dataclass
class Clock:
    """Who is running, and how many barriers their block has passed."""

    thread: Thread = field(default_factory=lambda: Thread((), ()))
    epoch: int = 0
    # Global accesses, by thread and by "reads" or "writes".
    counts: Counter[tuple[Thread, str]] = field(default_factory=Counter)
    # The first read of a cell that nothing had written.
    unwritten_read: str | None = None


class Array:
    """`kind` is input, output, shared or local."""

    def __init__(
        self, clock: Clock, name: str, kind: str, shape: tuple[int, ...], dtype: Any, values: Any = None
    ) -> None:
        self.shape, self.size, self.ndim, self.dtype = shape, math.prod(shape), len(shape), dtype
        self._clock, self._name, self._kind = clock, name, kind
        self._cells = array(TYPECODES[dtype.name], [0] * self.size if values is None else values)
        self._written = bytearray([kind in ("input", "output")]) * self.size
        # The cells that were given a value made from an unwritten one.
        self._garbage: dict[int, Garbage] = {}
        # By cell and kind of access: the line of each thread's first access in each epoch.
        self._log: dict[tuple[int, str], dict[tuple[Thread, int], int]] = {}

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self.shape[0]))

    def __getitem__(self, index: Any) -> Any:
        index = index if type(index) is tuple else (index,)
        if len(index) < self.ndim and not any(type(part) is slice for part in index):
            return _Row(self, index)
        return self._load(self._access(index, "read"), index, "read")

    def __setitem__(self, index: Any, value: Any) -> None:
        self._store(self._access(index, "write"), value)

    def _update(self, index: Any, change: Callable[[Any], Any]) -> Any:
        cell = self._access(index, "atomic")
        old = self._load(cell, index if type(index) is tuple else (index,), "atomic")
        self._store(cell, change(old))
        return old

    def _load(self, cell: int, index: tuple[Any, ...], how: str) -> Any:
        if self._written[cell]:
            return self._garbage.get(cell, self._cells[cell])
        read = (
            f"{self._describe(index, how)}, which nothing has written. {self._kind.title()} memory starts as garbage."
        )
        self._clock.unwritten_read = self._clock.unwritten_read or read
        return Garbage(read)

    def _store(self, cell: int, value: Any) -> None:
        self._written[cell] = True
        if type(value) is Garbage:
            self._garbage[cell] = value
        else:
            self._cells[cell] = self.dtype(value)
            self._garbage.pop(cell, None)

    def _values(self) -> list[float]:
        for garbage in self._garbage.values():
            raise garbage._fault(f"That value reaches {self._name}")
        return list(self._cells)

    def _access(self, index: Any, how: str) -> int:
        index = index if type(index) is tuple else (index,)
        if len(index) != self.ndim or any(type(part) is slice for part in index):
            raise Fault(
                "unsupported",
                f"Line {current_line()}: use one cell of {self._name} at a time, with {self.ndim} indices.",
            )
        cell = 0
        for part, size in zip(index, self.shape, strict=True):
            if not 0 <= operator.index(part) < size:
                finding = "negative_index" if part < 0 else "out_of_range"
                raise Fault(finding, f"{self._describe(index, how)}, but its shape is {self.shape}.")
            cell = cell * size + part
        clock, kind = self._clock, self._kind
        if kind in ("input", "output"):
            clock.counts[clock.thread, "reads" if how == "read" else "writes"] += 1
        if kind == "input" and how != "read":
            raise Fault("input_written", f"{self._describe(index, how)}, which is an input.")
        if kind in ("output", "shared"):
            self._require_no_race(cell, index, how)
        return cell

    def _require_no_race(self, cell: int, index: tuple[Any, ...], how: str) -> None:
        me, now = self._clock.thread, self._clock.epoch
        for earlier in _CONFLICTS[how]:
            for (other, then), line in self._log.get((cell, earlier), {}).items():
                if other.block != me.block or (then == now and other != me):
                    cure = (
                        "with no barrier between them"
                        if other.block == me.block
                        else "and no barrier can order two blocks"
                    )
                    raise Fault(
                        "race", f"{self._describe(index, how)}, which {other} {_VERBS[earlier]} on line {line}, {cure}."
                    )
        accesses = self._log.setdefault((cell, how), {})
        if (me, now) not in accesses:
            accesses[me, now] = current_line()

    def _describe(self, index: tuple[Any, ...], how: str) -> str:
        return f"Line {current_line()}: {self._clock.thread} {_VERBS[how]} {self._name}[{', '.join(map(str, index))}]"


class _Row:
    """`a[i]` of a matrix, waiting for the rest of its index."""

    def __init__(self, whole: Array, start: tuple[Any, ...]) -> None:
        self._whole, self._start, self.shape = whole, start, whole.shape[len(start) :]

    def _full(self, index: Any) -> tuple[Any, ...]:
        return self._start + (index if type(index) is tuple else (index,))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self.shape[0]))

    def __getitem__(self, index: Any) -> Any:
        return self._whole[self._full(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._whole[self._full(index)] = value

    def _update(self, index: Any, change: Callable[[Any], Any]) -> Any:
        return self._whole._update(self._full(index), change)
