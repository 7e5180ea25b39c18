"""What is wrong with a problem itself, which variants of its inputs it can take, and what TF32 does to it.

Only one draw of inputs and one set of outputs exist at a time. What is compared across calls is a sample.
"""

from dataclasses import dataclass

import torch

from modal_runner.kernels.accuracy import Accuracy, accuracies_of, inexact, worst
from modal_runner.kernels.comparison import DRAWS, FEW_VALUES, Comparison, differ
from modal_runner.kernels.failure import is_out_of_memory
from modal_runner.kernels.problem import PLAIN, VARIANTS, Precision, Problem
from modal_runner.kernels.tensors import Inputs, chunks, identical, sample
from modal_runner.protocol import Finding

_FLAWS = {
    "ignores_input": "Its output is the same for every input, so a constant passes.",
    "identity": "Its output is one of its inputs, so doing nothing passes.",
    "random": "Two calls on the same input give different outputs.",
    "not_finite": "Its output holds NaN or infinity on its own inputs.",
    "unstable": "It differs from its own float64 result by more than a tenth, so a right kernel may fail.",
}
_MOST_BYTES_IN_FLOAT64 = 2**30
_SAMPLED_VALUES = 1 << 22


@dataclass(frozen=True)
class Audit:
    flaws: tuple[Finding, ...]
    variants: list[str]
    comparison: Comparison


@dataclass(frozen=True)
class _Seen:
    """What is kept of one call."""

    samples: list[torch.Tensor]
    # Which of NaN and the two infinities it holds.
    not_finite: set[str]
    identity: bool
    # Against float64, where that was asked for and could be had.
    accuracies: list[Accuracy]


def audit(problem: Problem) -> Audit:
    inputs = problem.draw()
    first = _look(problem, inputs, seed=0, exactly=True)
    updated = problem.updated
    random = not _same(_look(problem, inputs, seed=1).samples, first.samples)
    del inputs
    accuracies = [] if random else first.accuracies
    found = {
        "ignores_input": True,
        "identity": first.identity,
        "random": random,
        "not_finite": bool(first.not_finite),
        "unstable": any(a.error > a.scale / 10 and not a.truly_zero for a in accuracies),
    }
    # Rounding errors differ from input to input, so an output that is nothing else must be judged in float64.
    zero = bool(accuracies) and all(accuracy.truly_zero for accuracy in accuracies)
    variants = []
    # A few values, such as a label or a clamped sum, can agree by chance, so those get more draws.
    for variant in [PLAIN] * (8 if sum(output.numel() for output in first.samples) < 64 else 1) + list(VARIANTS):
        try:
            seen = _look(problem, problem.draw(variant), seed=0, exactly=zero and found["ignores_input"])
        except Exception as error:
            if variant == PLAIN or is_out_of_memory(repr(error)):
                raise
            continue
        if variant != PLAIN:
            # Minus infinity is how a mask is written, and the values beside it are as good as any.
            if not seen.not_finite <= first.not_finite | {"-inf"}:
                continue
            variants.append(variant)
        found["identity"] = found["identity"] and seen.identity
        found["ignores_input"] = found["ignores_input"] and (
            _same(first.samples, seen.samples) or (zero and all(a.truly_zero for a in seen.accuracies))
        )
    if problem.updated != updated:
        # It writes to an argument on some inputs only. That is one more output to look at.
        return audit(problem)
    draws = DRAWS if any(output.numel() < FEW_VALUES for output in first.samples) else 1
    tf32 = _errors_of_tf32(problem, [PLAIN, *variants], draws)
    problem.forget_models()
    comparison = Comparison(problem, repeatable=not random, tf32=tf32)
    return Audit(tuple(Finding(name, _FLAWS[name]) for name in _FLAWS if found[name]), variants, comparison)


def _look(problem: Problem, inputs: Inputs, seed: int, *, exactly: bool = False) -> _Seen:
    outputs = problem.run(inputs, seed)
    if not outputs or not all(isinstance(output, torch.Tensor) for output in outputs):
        raise TypeError("The reference must return tensors or numbers, or update an argument.")
    return _Seen(
        [sample(output, _SAMPLED_VALUES) for output in outputs],
        not_finite={kind for output in outputs for (values,) in chunks(output) for kind in _not_finite(values)},
        identity=all(any(_same([given], [output]) for given in inputs.tensors) for output in outputs),
        accuracies=_accuracies(problem, inputs, outputs) if exactly else [],
    )


def _not_finite(values: torch.Tensor) -> set[str]:
    if values.isfinite().all():
        return set()
    kinds = {"nan": values.isnan(), "-inf": values == -torch.inf, "inf": values.isinf() & (values != -torch.inf)}
    return {kind for kind, found in kinds.items() if found.any()}


def _accuracies(problem: Problem, inputs: Inputs, outputs: list[torch.Tensor]) -> list[Accuracy]:
    """Empty where float64 would cost too much, or the reference does not run in it."""
    too_large = inputs.nbytes + problem.weight_bytes > _MOST_BYTES_IN_FLOAT64
    if too_large or not all(output.is_floating_point() and inexact(output) for output in outputs):
        return []
    try:
        return accuracies_of(outputs, problem.run(inputs, 0, "exact"))
    except (RuntimeError, MemoryError, TypeError, ValueError):
        return []


def _errors_of_tf32(problem: Problem, variants: list[str], draws: int) -> dict[str, list[Accuracy]]:
    """By variant, how far the timed reference lies from itself with TF32 off. Empty if that changes nothing."""
    # Two new models that see the same calls, so that one with a memory differs by nothing else.
    problem.forget_models()

    def sampled(inputs: Inputs, precision: Precision) -> list[torch.Tensor]:
        return [sample(output, _SAMPLED_VALUES) for output in problem.run(inputs, 0, precision)]

    errors: dict[str, list[Accuracy]] = {}
    matters = False
    for variant in variants * draws:
        inputs = problem.draw(variant)
        timed, strict = sampled(inputs, "timed"), sampled(inputs, "strict")
        del inputs
        matters = matters or not all(map(identical, timed, strict))
        measured = accuracies_of(timed, strict)
        errors[variant] = worst(measured, errors.get(variant, measured))
        # One variant can hide it, as when a clamp saturates.
        if not matters and len(errors) == min(2, len(variants)):
            break
    return errors if matters else {}


def _same(a: list[torch.Tensor], b: list[torch.Tensor]) -> bool:
    alike = [(x.shape, x.dtype) for x in a] == [(x.shape, x.dtype) for x in b]
    return alike and not differ(a, b)
