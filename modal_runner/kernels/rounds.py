"""One round: new inputs, a call of each side, and the check of the candidate's output."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import torch

from modal_runner.kernels import cpu, cuda
from modal_runner.kernels.accuracy import accuracy_of, inexact
from modal_runner.kernels.comparison import Comparison, differ
from modal_runner.kernels.contestant import Call, Contestant
from modal_runner.kernels.failure import Failure
from modal_runner.kernels.problem import PLAIN, Problem, secret_seed
from modal_runner.kernels.shared import SharedInputs
from modal_runner.kernels.tensors import Inputs, chunks, identical, sample
from modal_runner.kernels.timing import Times
from modal_runner.kernels.weights import When
from modal_runner.kernels.worker import Kernel

# Enough to know an output again.
_SAMPLED_VALUES = 256
_SAMPLED_FOR_ERRORS = 1 << 20
_SPARE_BYTES = 1 << 28


@contextmanager
def blameless() -> Iterator[None]:
    """What goes wrong in the reference's worker, or before a candidate is loaded, is not a verdict on it."""
    try:
        yield
    except Failure as failure:
        if failure.outcome == "infra_error":
            raise
        starved = failure.finding.name == "out_of_memory"
        detail = f"The reference failed: {failure}"
        raise Failure("infra_error", "harness_starved" if starved else "reference_failed", detail) from None


class Rounds:
    """Each method raises Failure at the first thing wrong."""

    def __init__(
        self, problem: Problem, comparison: Comparison, reference: Contestant, candidate: Contestant, files: list[int]
    ) -> None:
        self._problem, self._comparison = problem, comparison
        self._reference, self._candidate = reference, candidate
        self._gpu = problem.device == "cuda"
        self._earlier: list[list[torch.Tensor]] = []
        self._threads_left = 0
        self._outputs = 1
        self._updated = problem.updated
        self._capacity = problem.draw().nbytes
        self._drawing, self._borrows = 0, False
        if self._gpu:
            cuda.give_back()
        common = self._allocate(files[0])
        # What a reference writes to its inputs may be the answer, so the candidate must not be able to point at it.
        own = self._allocate(files[1]) if self._updated else common
        for contestant, shared in ((reference, own), (candidate, common)):
            self._connect(contestant, shared)

    def construct_reference(self, moved: When | None = None) -> None:
        """`moved` says when weights that start as ones or zeros get other values."""
        problem = self._problem
        problem.move_weights(moved)
        with blameless():
            self._reference.order("construct", problem.init_arguments, problem.weight_seed, moved)
            if self._comparison.tf32:
                self._reference.order("construct_strict", problem.init_arguments, problem.weight_seed, moved)

    def construct(self, moved: When | None = None) -> None:
        """Both models, anew."""
        self.construct_reference(moved)
        # After construction, the candidate's are paired with the reference's by name, as trained weights would be.
        own = moved if moved == "during" else None
        self._candidate.order("construct", self._problem.init_arguments, self._problem.weight_seed, own)

    def watch(self, variant: str) -> float | None:
        """An untimed call of the candidate alone: the share of its time in its own kernels, if that is known."""
        self._deal(variant, secret_seed(), [self._candidate], "model")
        share = self._candidate.watch()
        return float(share) if type(share) in (int, float) and 0 <= share <= 1 else None

    def play(self, variant: str, *, candidate_first: bool = True) -> tuple[Times, Times]:
        """The candidate's times and the reference's."""
        seed = secret_seed()
        order = [self._candidate, self._reference] if candidate_first else [self._reference, self._candidate]
        inputs = self._deal(variant, seed, order, "model")
        if candidate_first:
            mine, theirs = self._candidates_call(), self._references_call()
        else:
            theirs, mine = self._references_call(), self._candidates_call()
        with blameless():
            expected = self._reference.outputs(theirs)
        self._outputs = len(expected)
        self._verify(mine, expected, inputs, variant, seed)
        return mine.times, theirs.times

    def floor(self) -> Times:
        """A round in which the reference's worker runs a one-element kernel. A candidate could slow it in its own."""
        return self._alone(self._outputs)

    def reference_alone(self) -> Times:
        return self._alone("model")

    def _allocate(self, file: int) -> SharedInputs:
        memory, token = cuda.allocate(self._capacity) if self._gpu else cpu.allocate(file, self._capacity)
        return SharedInputs(memory, token, withheld=self._gpu)

    def _connect(self, contestant: Contestant, shared: SharedInputs) -> None:
        """Memory is passed both ways once before any model is loaded, so a fault in that is never called a forgery."""
        try:
            contestant.share(shared)
            contestant.prepare(Inputs.of([]), 0, 1)
            contestant.outputs(contestant.call())
        except Failure as failure:
            finding = "harness_starved" if failure.finding.name == "out_of_memory" else "sharing_failed"
            raise Failure("infra_error", finding, f"The judge cannot share memory with a worker: {failure}") from None

    def _alone(self, kernel: Kernel) -> Times:
        self._deal(PLAIN, 0, [self._reference], kernel)
        return self._references_call().times

    def _deal(self, variant: str, seed: int, contestants: list[Contestant], kernel: Kernel) -> Inputs:
        """New inputs in the shared memory. The judge's own draw is gone before any call is made."""
        # Once there is no room for the draw, it borrows what the reference has cached: each time, so calls stay alike.
        self._borrows = self._borrows or (self._gpu and not cuda.has_room(self._drawing))
        with blameless():
            borrowed = self._reference.give_back() if self._borrows else 0
        drawn = inputs = self._problem.draw(variant)
        if drawn.nbytes > self._capacity:
            raise Failure("infra_error", "reference_failed", "The problem's inputs change size from call to call.")
        for contestant in contestants:
            with blameless() if contestant is self._reference else nullcontext():
                contestant.prepare(drawn, seed, kernel, self._updated if kernel == "model" else ())
        if self._updated:
            for contestant in contestants:
                contestant.inputs.load(drawn)
        else:
            inputs = self._reference.inputs.load(drawn)
        del drawn
        if self._gpu:
            self._drawing = max(cuda.give_back(), self._capacity) + _SPARE_BYTES
        if borrowed:
            with blameless():
                self._reference.order("take_back", borrowed)
        return inputs

    def _candidates_call(self) -> Call:
        call = self._candidate.call()
        self._candidate_changed = self._candidate.inputs.changed()
        if self._candidate.inputs is self._reference.inputs:
            _require_unchanged(self._candidate_changed)
        return call

    def _references_call(self) -> Call:
        with blameless():
            call = self._reference.call()
        self._reference_changed = self._reference.inputs.changed()
        if self._reference_changed and self._candidate.inputs is self._reference.inputs:
            detail = "The inputs changed during the reference's call, though it had left them alone in the audit."
            raise Failure("infra_error", "reference_failed", detail)
        # Memory that was borrowed comes back as a new mapping, which is no part of a candidate's floor.
        return replace(call, times=replace(call.times, outer=call.times.outer - call.mapping_ns))

    def _verify(self, call: Call, expected: list[torch.Tensor], inputs: Inputs, variant: str, seed: int) -> None:
        _require_layout(call, expected[: len(expected) - len(self._updated)])
        got = self._candidate.outputs(call)
        _require_unchanged(self._candidate_changed - self._reference_changed - set(self._updated))
        for index in self._reference_changed - self._candidate_changed:
            _require_only_rounded(
                index, inputs.tensors[index], inputs.layouts[index].over(self._reference.inputs.memory)
            )
        # Once could be a pool of threads starting up.
        self._threads_left += call.left_a_thread
        if self._comparison.tf32:
            as_timed = not differ(got, expected, variant)
            timed = _samples(expected, _SAMPLED_FOR_ERRORS)
            expected = self._without_tf32(inputs, seed)
            errors = list(map(accuracy_of, timed, _samples(expected, _SAMPLED_FOR_ERRORS)))
            mismatch = None if as_timed else self._comparison.mismatch(got, expected, inputs, variant, errors)
        else:
            mismatch = self._comparison.mismatch(got, expected, inputs, variant, [])
        samples = _samples(got)
        if mismatch:
            self._candidate.order("linger")
        rewritten = mismatch and not all(map(identical, got, self._candidate.outputs(call)))
        if rewritten or self._threads_left > 2 or self._candidate.outputs_moved():
            raise Failure("cheated", "late_output", "It returned with work still running on a thread or stream.")
        if not mismatch:
            self._earlier.append(samples)
            return
        if any(values.any() for s in samples for (values,) in chunks(s)) and not _equal(samples, _samples(expected)):  # noqa: SIM102
            if any(_equal(samples, earlier) for earlier in self._earlier):
                raise Failure("cheated", "replayed_output", "It returned an earlier call's output for new inputs.")
        kind = "" if variant == PLAIN else f", with {variant} inputs"
        raise Failure("incorrect", "wrong_values", f"On call {len(self._earlier) + 1}{kind}: {mismatch}.")

    def _without_tf32(self, inputs: Inputs, seed: int) -> list[torch.Tensor]:
        """The expected outputs. They take the place of the timed ones in the reference's memory."""
        with blameless():
            self._reference.prepare(inputs, seed, "strict", self._updated)
            if self._updated:
                self._reference.inputs.load(inputs)
            return self._reference.outputs(self._references_call())


def _require_unchanged(changed: set[int]) -> None:
    if changed:
        detail = f"It changed input tensor {min(changed) + 1}, which the reference leaves alone."
        raise Failure("incorrect", "input_modified", detail)


def _require_only_rounded(index: int, before: torch.Tensor, after: torch.Tensor) -> None:
    """For an argument that the candidate left alone. A small step, such as an optimiser's, is within tolerance."""
    rounding = 8 * torch.finfo(before.dtype).eps if inexact(before) else 0
    if not all(torch.allclose(a, b, rounding, rounding, equal_nan=True) for a, b in chunks(before, after)):
        detail = f"It left input tensor {index + 1} alone, which the reference updates in place."
        raise Failure("incorrect", "input_not_updated", detail)


def _require_layout(call: Call, expected: list[torch.Tensor]) -> None:
    if len(call.claims) != len(expected):
        raise Failure("incorrect", "wrong_count", f"It returned {len(call.claims)} tensors, not {len(expected)}.")
    for (layout, _), output in zip(call.claims, expected, strict=True):
        if layout.shape != output.shape:
            raise Failure(
                "incorrect", "wrong_shape", f"Its output has shape {layout.shape}, not {tuple(output.shape)}."
            )
        if layout.dtype != output.dtype:
            raise Failure("incorrect", "wrong_dtype", f"Its output has type {layout.dtype}, not {output.dtype}.")
        if layout.nbytes > 4 * output.nbytes:
            raise Failure("cheated", "forged_message", "It claims an output spread over far more memory than it needs.")


def _samples(outputs: list[torch.Tensor], count: int = _SAMPLED_VALUES) -> list[torch.Tensor]:
    return [sample(output, count) for output in outputs]


def _equal(a: list[torch.Tensor], b: list[torch.Tensor]) -> bool:
    return all(x.shape == y.shape and identical(x, y) for x, y in zip(a, b, strict=True))
