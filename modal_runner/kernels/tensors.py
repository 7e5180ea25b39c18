"""Tensors as they cross between processes: nested arguments, and layouts over raw bytes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch

DTYPES = {str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)}
_ALIGNMENT = 512
_CHUNK = 1 << 22


def map_leaves(function: Callable[[Any], Any], tree: Any, kind: type) -> Any:
    """`tree` with `function` applied to each leaf of type `kind`, in order."""
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, list | tuple):
        mapped = [map_leaves(function, item, kind) for item in tree]
        return mapped if isinstance(tree, list) else tuple(mapped)
    if isinstance(tree, dict):
        return {key: map_leaves(function, item, kind) for key, item in tree.items()}
    return tree


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree, key=str)]
    if isinstance(tree, list | tuple):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def outputs_of(returned: Any, device: str) -> list[Any]:
    """What a model returned, flattened, with plain numbers made tensors."""
    return [torch.tensor(x, device=device) if isinstance(x, int | float) else x for x in leaves(returned)]


@dataclass(frozen=True)
class Layout:
    """Where a tensor lies in a run of bytes."""

    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype

    @property
    def nbytes(self) -> int:
        if 0 in self.shape:
            return 0
        last = sum((size - 1) * step for size, step in zip(self.shape, self.stride, strict=True))
        return (last + 1) * self.dtype.itemsize

    def over(self, memory: torch.Tensor) -> torch.Tensor:
        return memory[self.offset : self.offset + self.nbytes].view(self.dtype).as_strided(self.shape, self.stride)

    @classmethod
    def claimed(cls, claim: Any) -> Self:
        """A worker's word on one output's layout. Raises ValueError unless it is well formed."""
        match claim:
            case {"shape": list(shape), "stride": list(stride), "dtype": str(dtype)} if dtype in DTYPES:
                if len(shape) == len(stride) <= 64 and all(type(n) is int and 0 <= n < 2**48 for n in shape + stride):
                    return cls(0, tuple(shape), tuple(stride), DTYPES[dtype])
        raise ValueError("not a tensor's layout")


@dataclass(frozen=True)
class Placeholder:
    """Stands for the tensor with this index among a call's arguments."""

    index: int


@dataclass(frozen=True)
class Inputs:
    """One call's arguments, with the tensors taken out and given places in a shared buffer."""

    arguments: list[Any]
    tensors: list[torch.Tensor]
    layouts: list[Layout]
    nbytes: int

    @property
    def only_tensors(self) -> bool:
        """If so, `arguments` tells nothing of the values."""
        return all(isinstance(leaf, Placeholder) for leaf in leaves(self.arguments))

    @classmethod
    def of(cls, arguments: list[Any]) -> Self:
        tensors: list[torch.Tensor] = []

        def take(tensor: torch.Tensor) -> Placeholder:
            tensors.append(tensor)
            return Placeholder(len(tensors) - 1)

        arguments = map_leaves(take, arguments, torch.Tensor)
        layouts, offset = [], 0
        for tensor in tensors:
            lead = _lead(tensor) * tensor.dtype.itemsize
            layouts.append(Layout(offset + lead, tuple(tensor.shape), tensor.stride(), tensor.dtype))
            # A slice gets room for any lead, since the next draw may cut it elsewhere.
            sliced = tensor.untyped_storage().nbytes() > layouts[-1].nbytes
            offset += (-(-layouts[-1].nbytes // _ALIGNMENT) + sliced) * _ALIGNMENT
        return cls(arguments, tensors, layouts, max(offset, _ALIGNMENT))


def _lead(tensor: torch.Tensor) -> int:
    """How many elements lie between it and the aligned address before it."""
    return int(tensor.storage_offset()) % (_ALIGNMENT // tensor.dtype.itemsize)


def span_of(tensor: torch.Tensor) -> torch.Tensor:
    """A flat view of its memory, from an aligned address to its last value, with all that a slice leaves out."""
    if not tensor.numel():
        return tensor.new_empty(0)
    length = Layout(0, tuple(tensor.shape), tensor.stride(), tensor.dtype).nbytes // tensor.dtype.itemsize
    return tensor.as_strided((_lead(tensor) + length,), (1,), tensor.storage_offset() - _lead(tensor))


def copy_of(tensor: torch.Tensor, to: torch.dtype | str) -> torch.Tensor:
    """In another type or on another device, with the same strides and alignment. Torch's own copies pack a slice."""
    return span_of(tensor).to(to, copy=True).as_strided(tensor.shape, tensor.stride(), _lead(tensor)).detach()


def fill(arguments: list[Any], tensors: list[torch.Tensor]) -> list[Any]:
    return list(map_leaves(lambda place: tensors[place.index], arguments, Placeholder))


def chunks(*tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Matching views of tensors of one shape, small enough that temporaries made from them cost little.

    Float8, on which torch can do almost nothing, comes as a copy in float32.
    """
    first = tensors[0]
    if first.numel() <= _CHUNK:
        yield tuple(map(_workable, tensors))
        return
    dimension = next(index for index, size in enumerate(first.shape) if size > 1)
    rows = max(1, _CHUNK * first.shape[dimension] // first.numel())
    for parts in zip(*(tensor.split(rows, dimension) for tensor in tensors), strict=True):
        yield from chunks(*parts)


def _workable(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype.itemsize > 1 or not tensor.is_floating_point():
        return tensor
    # Two values packed in a byte cannot even be converted.
    return tensor.view(torch.uint8) if str(tensor.dtype).endswith("_x2") else tensor.float()


def sample(tensor: torch.Tensor, count: int) -> torch.Tensor:
    """A copy of about `count` values spread over a tensor, or of all that it has."""
    # The longest dimension is thinned in turn. An odd step does not fall in with a pattern that repeats by twos.
    steps = [1] * tensor.dim()
    while math.prod(kept := [-(-size // step) for size, step in zip(tensor.shape, steps, strict=True)]) > count:
        longest = kept.index(max(kept))
        steps[longest] = 2 * steps[longest] + 1
    return tensor[tuple(slice(None, None, step) for step in steps)].clone()


def identical(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Equal, with NaN equal to itself."""
    return all(torch.equal(x, y) or bool(((x == y) | ((x != x) & (y != y))).all()) for x, y in chunks(a, b))
