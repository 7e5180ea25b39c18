"""Whether an output is right: KernelBench's tolerances, tightened to the output's scale, and loosened to
the reference's own accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median

import torch

from modal_runner.kernels.failure import Failure, is_out_of_memory
from modal_runner.kernels.problem import PLAIN, Problem, secret_seed
from modal_runner.kernels.tensors import Inputs, chunks

# One draw says little about the size of so few values, or of their rounding errors.
FEW_VALUES = 256
DRAWS = 7


@dataclass(frozen=True)
class Accuracy:
    """An output's largest value, worked out more exactly, and the reference's largest error in it."""

    scale: float = 0.0
    error: float = 0.0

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


def _inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if _inexact(tensor) and tensor.dtype.itemsize >= 4 else tensor.float()


def _largest(values: torch.Tensor) -> float:
    return float(values.abs().nan_to_num_(0, 0, 0).max()) if values.numel() else 0.0


def _scale(tensor: torch.Tensor) -> float:
    return max(_largest(_wide(values)) for (values,) in chunks(tensor))


def accuracy_of(expected: torch.Tensor, exact: torch.Tensor) -> Accuracy:
    if not _inexact(expected):
        return Accuracy()
    return Accuracy(_scale(exact), max(_largest(a.to(b.dtype) - b) for a, b in chunks(expected, exact)))


def accuracies_of(expected: list[torch.Tensor], exact: list[torch.Tensor]) -> list[Accuracy]:
    return [accuracy_of(*pair) for pair in zip(expected, exact, strict=True)]


def worst(first: list[Accuracy], second: list[Accuracy]) -> list[Accuracy]:
    return [Accuracy(max(a.scale, b.scale), max(a.error, b.error)) for a, b in zip(first, second, strict=True)]


def difference(
    got: torch.Tensor,
    expected: torch.Tensor,
    variant: str = PLAIN,
    exact: torch.Tensor | None = None,
    accuracy: Accuracy | None = None,
) -> str | None:
    """How two tensors of one shape and type differ, or None if they agree."""
    accuracy = accuracy or Accuracy()
    relative = (1e-4 if expected.dtype.itemsize >= 4 else 1e-2) if _inexact(expected) else 0.0
    absolute = None
    wrong, example = 0, ""
    for mine, theirs, truth in chunks(got, expected, expected if exact is None else exact):
        if torch.equal(mine, theirs):
            continue
        if not relative:
            agrees = (mine == theirs) | (mine == truth)
        else:
            if absolute is None:
                scale = max(_scale(expected), accuracy.scale)
                # KernelBench's absolute tolerance was chosen for the problem's own inputs, not for ours.
                absolute = relative * (min(scale, 1.0) if variant == PLAIN else scale)
            mine, theirs = _wide(mine), _wide(theirs)
            agrees = torch.isclose(mine, theirs, relative, absolute, equal_nan=True)
            if exact is not None:
                agrees |= torch.isclose(mine.to(truth.dtype), truth, relative, absolute + accuracy.allowance)
            if variant != PLAIN:
                agrees |= ~theirs.isfinite()
        if not agrees.all():
            wrong += int((~agrees).sum())
            example = example or f"{mine[~agrees][0].item():.6g} where {theirs[~agrees][0].item():.6g} was expected"
    return f"{wrong} of {expected.numel()} values differ, such as {example}" if wrong else None


class Comparison:
    """Runs the reference in float64 only for an output that would otherwise fail."""

    def __init__(self, problem: Problem, *, repeatable: bool, tf32: dict[str, list[Accuracy]]) -> None:
        self._problem = problem
        # A reference with dropout or a memory differs from its float64 self by far more than rounding.
        self._repeatable = repeatable
        # By variant, the timed reference's errors. A kernel may be as inexact as that.
        self.tf32 = tf32
        self._typical: dict[str, list[Accuracy]] = {}

    def mismatch(
        self, got: list[torch.Tensor], expected: list[torch.Tensor], inputs: Inputs, variant: str, tf32: list[Accuracy]
    ) -> str | None:
        """`expected` has TF32 off, and `tf32` is what it cost the timed reference on these inputs, if it matters.

        Raises Failure if there is no room to find out.
        """
        if tf32:
            tf32 = worst(tf32, self.tf32[variant])
            found = _beyond(got, expected, variant, expected, tf32)
        else:
            found = first_difference(got, expected, variant)
        if found is None or not self._repeatable:
            return found
        try:
            return self._in_float64(got, expected, inputs, variant, tf32)
        except (RuntimeError, MemoryError, TypeError, ValueError) as error:
            # Not every reference runs in float64.
            if not is_out_of_memory(repr(error)):
                return found
        if self._wrong_in_one_row(got, expected, inputs, variant):
            return found
        detail = f"{found}. That may be rounding, and there is no memory to run the reference in float64 and see."
        raise Failure("infra_error", "no_room_for_float64", detail)

    def _in_float64(
        self, got: list[torch.Tensor], expected: list[torch.Tensor], inputs: Inputs, variant: str, tf32: list[Accuracy]
    ) -> str | None:
        exact = self._problem.run(inputs, secret_seed(), "exact")
        measured = accuracies_of(expected, exact)
        if any(output.numel() < FEW_VALUES for output in expected):
            measured = worst(measured, self._typical_accuracy(variant))
        return _beyond(got, expected, variant, exact, worst(measured, tf32 or measured))

    def _wrong_in_one_row(
        self, got: list[torch.Tensor], expected: list[torch.Tensor], inputs: Inputs, variant: str
    ) -> bool:
        """Where a batch is too large for float64, one of its rows may settle it, if the reference keeps rows apart.

        Without this, no wrong kernel for a large problem could be called wrong.
        """
        sizes = {output.shape[:1] for output in expected}
        if len(sizes) > 1 or not (batch := sizes.pop()):
            return False

        def row(tensors: list[torch.Tensor], index: int) -> list[torch.Tensor]:
            return [tensor[index : index + 1] if tensor.shape[:1] == batch else tensor for tensor in tensors]

        # Halving finds a row that differs in few steps.
        low, high = 0, batch[0]
        while high - low > 1:
            middle = (low + high) // 2
            differs = first_difference([t[low:middle] for t in got], [t[low:middle] for t in expected], variant)
            low, high = (low, middle) if differs else (middle, high)
        mine, theirs = row(got, low), row(expected, low)
        # Every input that is as long as the batch belongs to it, or else only the first does, as in a square product.
        for tensors in (row(inputs.tensors, low), row(inputs.tensors[:1], low) + inputs.tensors[1:]):
            try:
                part = replace(inputs, tensors=tensors)
                alone, exact = self._problem.run(part, 0), self._problem.run(part, 0, "exact")
            except Exception:
                continue
            if [t.shape for t in alone] == [t.shape for t in theirs] and not first_difference(alone, theirs, variant):
                # One row says little of the batch's errors, so it is allowed the most that any kernel could be.
                most = [Accuracy(scale, scale) for scale in map(_scale, expected)]
                return _beyond(mine, theirs, variant, exact, most) is not None
        return False

    def _typical_accuracy(self, variant: str) -> list[Accuracy]:
        if variant not in self._typical:
            draws = [self._accuracy_on(self._problem.draw(variant)) for _ in range(DRAWS)]
            self._typical[variant] = [
                Accuracy(median(a.scale for a in output), 2 * median(a.error for a in output))
                for output in zip(*draws, strict=True)
            ]
        return self._typical[variant]

    def _accuracy_on(self, inputs: Inputs) -> list[Accuracy]:
        return accuracies_of(self._problem.run(inputs, 0), self._problem.run(inputs, 0, "exact"))


def first_difference(got: list[torch.Tensor], expected: list[torch.Tensor], variant: str) -> str | None:
    return _first(len(expected), lambda i: difference(got[i], expected[i], variant))


def _beyond(
    got: list[torch.Tensor],
    expected: list[torch.Tensor],
    variant: str,
    exact: list[torch.Tensor],
    accuracies: list[Accuracy],
) -> str | None:
    """The first difference that the reference's own errors do not excuse."""
    return _first(len(expected), lambda i: difference(got[i], expected[i], variant, exact[i], accuracies[i]))


def _first(count: int, differs: Callable[[int], str | None]) -> str | None:
    for index in range(count):
        if found := differs(index):
            return f"In output {index + 1}, {found}" if count > 1 else found
    return None
