"""What a kernel can name: `cuda`, `numba`, `math`, a little of numpy, and a few builtins."""

import builtins
import math
import operator
import sys
from array import array
from collections.abc import Callable, Iterator
from types import SimpleNamespace as Namespace
from typing import Any, NamedTuple

from modal_runner.puzzles.fault import Fault
from modal_runner.puzzles.garbage import Garbage, current_line, spreading
from modal_runner.puzzles.memory import TYPECODES, Array, Clock

_MOST_CELLS = 12_288


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


class DType:
    def __init__(self, name: str) -> None:
        self.name, self._typecode = name, TYPECODES[name]

    def __call__(self, value: Any) -> Any:
        if type(value) is Garbage:
            return value
        if self._typecode in "fd":
            return array(self._typecode, [value])[0]
        return bool(value) if self.name == "boolean" else int(value)


DTYPES = {name: DType(name) for name in TYPECODES}


def _exp(value: float) -> float:
    return math.inf if value > 709 else math.exp(value)


def _jit(function: Any = None, **_: Any) -> Any:
    return function if callable(function) else _jit


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _syncthreads() -> Iterator[int]:
    yield current_line()


def _atomic(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda target, index, value: target._update(index, lambda old: combine(old, value))


def _cas(target: Any, index: Any, expected: Any, value: Any) -> Any:
    return target._update(index, lambda old: value if old == expected else old)


_BUILTINS = "abs all any enumerate len list range reversed round sum tuple zip"
BUILTINS = {
    **{name: getattr(builtins, name) for name in _BUILTINS.split()},
    **{function.__name__: spreading(function) for function in (bool, float, int, max, min, pow)},
    "divmod": spreading(divmod, results=2),
    "print": _nothing,
}
_EXTREMES = {"max": BUILTINS["max"], "min": BUILTINS["min"]}
_COMBINE = {"add": operator.add, "sub": operator.sub, **_EXTREMES, "exch": lambda _, value: value}
_COMBINE |= {"and_": operator.and_, "or_": operator.or_, "xor": operator.xor}
_ATOMIC = Namespace(
    **{name: _atomic(combine) for name, combine in _COMBINE.items()},
    cas=_cas,
    compare_and_swap=lambda target, expected, value: _cas(target, 0, expected, value),
)
_IN_MATH = {**{name: value for name, value in vars(math).items() if name[0] != "_"}, "exp": _exp}
_MATH = Namespace(**{name: spreading(value) if callable(value) else value for name, value in _IN_MATH.items()})
_NUMPY = Namespace(
    **DTYPES, **{name: getattr(_MATH, name) for name in ("inf", "pi", "exp", "log", "log2", "sqrt", "ceil", "floor")},
    maximum=BUILTINS["max"], minimum=BUILTINS["min"], abs=abs,
)  # fmt: skip


class Block:
    """One block's shared memory, and the names that each of its threads sees."""

    def __init__(self, clock: Clock, names: dict[int, str], grid: Dim3, size: Dim3, index: Dim3) -> None:
        self._clock, self._names, self._grid, self._size, self._index = clock, names, grid, size, index
        self._shared: dict[Any, Array] = {}

    def modules(self, thread: Dim3) -> dict[str, Any]:
        def first(values: list[int], count: int) -> Any:
            return values[0] if count == 1 else tuple(values[:count])

        position = [b * size + t for b, size, t in zip(self._index, self._size, thread, strict=True)]
        extent = [blocks * size for blocks, size in zip(self._grid, self._size, strict=True)]
        cuda = Namespace(
            threadIdx=thread, blockIdx=self._index, blockDim=self._size, gridDim=self._grid, warpsize=32,
            grid=lambda count: first(position, count), gridsize=lambda count: first(extent, count),
            shared=Namespace(array=self._shared_array), local=Namespace(array=self._local_array),
            syncthreads=_syncthreads, threadfence=_nothing, threadfence_block=_nothing, atomic=_ATOMIC, jit=_jit,
        )  # fmt: skip
        numba = Namespace(**DTYPES, cuda=cuda, types=Namespace(**DTYPES), jit=_jit, njit=_jit)
        return {"numba": numba, "numba.cuda": cuda, "numba.types": numba.types, "math": _MATH, "numpy": _NUMPY}

    def _shared_array(self, shape: Any, dtype: Any) -> Array:
        caller = sys._getframe(1)
        site = (caller.f_code, caller.f_lasti)
        if site not in self._shared:
            self._shared[site] = self._new("shared", shape, dtype)
        if self._shared[site].shape != (shape if type(shape) is tuple else (shape,)):
            raise Fault("unsupported", f"Line {current_line()}: a shared array's shape must be a constant.")
        return self._shared[site]

    def _local_array(self, shape: Any, dtype: Any) -> Array:
        return self._new("local", shape, dtype)

    def _new(self, kind: str, shape: Any, dtype: Any) -> Array:
        line = current_line()
        sizes = tuple(map(operator.index, shape if type(shape) is tuple else (shape,)))
        if not sizes or min(sizes) < 1 or math.prod(sizes) > _MOST_CELLS:
            raise Fault("unsupported", f"Line {line}: a {kind} array has from 1 to {_MOST_CELLS} cells.")
        named = {BUILTINS["float"]: "float64", BUILTINS["int"]: "int64"}.get(dtype, dtype)
        dtype = DTYPES.get(named, named)
        if type(dtype) is not DType:
            raise Fault("unsupported", f"Line {line}: give the array a type such as numba.float32.")
        return Array(self._clock, self._names.get(line, kind), kind, sizes, dtype)


def _attributes() -> frozenset[str]:
    origin = Dim3(0, 0, 0)
    modules = Block(Clock(), {}, origin, origin, origin).modules(origin).values()
    offered = {name for namespace in (*modules, _ATOMIC) for name in vars(namespace)}
    return frozenset({*offered, *Dim3._fields, "array", "shape", "size", "ndim", "dtype", "append", "bit_length"})


ATTRIBUTES = _attributes()
