"""How large an output's values are, and how far the reference's own lie from the truth."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from statistics import median

import torch

from modal_runner.kernels.tensors import chunks

# A mask's fill is at least this large, and there are several other values.
_LEAST_FILL = 64
_SEVERAL = 4


@dataclass(frozen=True)
class Accuracy:
    """An output's largest value, worked out more exactly, and the reference's largest error in it, masks apart."""

    scale: float = 0.0
    error: float = 0.0
    masked_error: float = 0.0

    @property
    def truly_zero(self) -> bool:
        """Whether all that the reference gives is its own rounding error."""
        return self.scale <= 1e-4 * max(self.error, 1e-9)

    @property
    def allowance(self) -> float:
        # Summing in a plain loop errs tens of times more than torch does. That much is allowed only while it
        # is small beside the output, and never so much that zeros would pass.
        allowance = max(4 * self.error, min(32 * self.error, 1e-3 * self.scale))
        return allowance if self.truly_zero else min(allowance, self.scale / 4)


def inexact(tensor: torch.Tensor) -> bool:
    """Not so float8, whose steps are far wider than any tolerance."""
    return (tensor.is_floating_point() or tensor.is_complex()) and tensor.dtype.itemsize > 1


def wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if inexact(tensor) and tensor.dtype.itemsize >= 4 else tensor.float()


def largest(values: torch.Tensor, below: float = math.inf) -> float:
    """The largest finite magnitude."""
    sizes = values.abs().nan_to_num_(0, 0, 0)
    if below < math.inf:
        sizes.masked_fill_(sizes >= below, 0)
    return float(sizes.max()) if values.numel() else 0.0


def scale_of(tensor: torch.Tensor) -> tuple[float, float]:
    """Its largest value but for a mask's, and the magnitude from which a value is a mask's.

    A fill such as -1e9 would make any error in the other values look small. It is known by the gap beneath it,
    which may be narrower under one value that is repeated.
    """

    def largest_below(limit: float) -> float:
        return max(largest(wide(values), limit) for (values,) in chunks(tensor))

    def several(chosen: Callable[[torch.Tensor, float], torch.Tensor], size: float) -> bool:
        sizes = (wide(values).abs() for (values,) in chunks(tensor))
        return sum(int(((each != 0) & chosen(each, size)).sum()) for each in sizes) >= _SEVERAL

    scale, masked_from = largest_below(math.inf), math.inf
    while scale >= _LEAST_FILL:
        rest = largest_below(scale / 4)
        gap = 0 < rest < scale / 8 and (rest < scale / 32 or several(torch.eq, scale))
        if not (gap and several(torch.lt, scale / 4)):
            break
        scale, masked_from = rest, scale / 8
    return scale, masked_from


def accuracy_of(expected: torch.Tensor, exact: torch.Tensor) -> Accuracy:
    if not inexact(expected):
        return Accuracy()
    scale, masked_from = scale_of(exact)
    error = masked_error = 0.0
    for theirs, truth in chunks(expected, exact):
        errors = theirs.to(truth.dtype) - truth
        if masked_from < math.inf:
            masked = truth.abs() >= masked_from
            masked_error, errors = max(masked_error, largest(errors[masked])), errors[~masked]
        error = max(error, largest(errors))
    return Accuracy(scale, error, masked_error)


def accuracies_of(expected: list[torch.Tensor], exact: list[torch.Tensor]) -> list[Accuracy]:
    return [accuracy_of(*pair) for pair in zip(expected, exact, strict=True)]


def worst(first: list[Accuracy], second: list[Accuracy]) -> list[Accuracy]:
    return [Accuracy(*map(max, astuple(a), astuple(b))) for a, b in zip(first, second, strict=True)]


def typical(draws: Sequence[Accuracy]) -> Accuracy:
    scale, error, masked_error = map(median, zip(*map(astuple, draws), strict=True))
    return Accuracy(scale, 2 * error, 2 * masked_error)
