"""The judge's own copy of a problem: it draws inputs, and runs the reference in float64 when asked."""

import copy
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

import torch

from modal_runner.kernels import models
from modal_runner.kernels.accuracy import inexact
from modal_runner.kernels.tensors import Inputs, chunks, copy_of, fill, identical, map_leaves, outputs_of, span_of
from modal_runner.kernels.tf32 import without_tf32
from modal_runner.kernels.weights import When, defaults_in

PLAIN = "plain"
# With torch's defaults, as it is timed; with TF32 off; or in float64.
Precision = Literal["timed", "strict", "exact"]


def _negate_some(share: float) -> Callable[[torch.Tensor, float], None]:
    def negate(values: torch.Tensor, phase: float) -> None:
        # The sign is a function of the value, so that a symmetric or triangular matrix stays so.
        scrambled = (values.float().abs() * 997 + phase).frac()
        values.mul_(torch.where(scrambled < share, -1, 1))

    return negate


# Changes to a problem's inputs that a right kernel does not mind.
VARIANTS: dict[str, Callable[[torch.Tensor, float], Any]] = {
    "signed": _negate_some(0.5),
    "rarely signed": _negate_some(0.01),
    "larger": lambda values, _: values.mul_(5),
    "smaller": lambda values, _: values.mul_(0.2),
}


def secret_seed() -> int:
    return secrets.randbits(63)


class Problem:
    def __init__(self, source: str, scratch: Path, device: str) -> None:
        self.device = device
        # Not a secret: the candidate is built under it. No input is drawn from it.
        self.weight_seed = secret_seed()
        self._module = models.load_module(source, scratch / "problem.py")
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not hasattr(self._module, name):
                raise NameError(f"The reference does not define {name}.")
        models.seed_all(self.weight_seed, device)
        self.init_arguments = list(self._module.get_init_inputs())
        self._models: dict[Precision, Any] = {}
        self._moved: When | None = None
        self.weight_bytes = models.weight_bytes(self._model("strict"))
        # The parameters that start as all ones or all zeros.
        self.default_weights = defaults_in(self._model("strict"))
        # The input tensors that any call so far has written to.
        self.updated: list[int] = []
        self._draws_are_its_own = self._shares_no_memory()

    def draw(self, variant: str = PLAIN) -> Inputs:
        def vary(tensor: torch.Tensor) -> torch.Tensor:
            if variant == PLAIN or not _real(tensor) or _whole_numbers(tensor):
                return tensor
            # In place where that is safe, because a copy may not fit.
            tensor = tensor if self._draws_are_its_own else copy_of(tensor, tensor.dtype)
            for (values,) in chunks(span_of(tensor)):
                VARIANTS[variant](values, phase)
            return tensor

        phase = secrets.randbelow(1000) / 1000
        return Inputs.of(map_leaves(vary, self._arguments(), torch.Tensor))

    def run(
        self,
        inputs: Inputs,
        seed: int,
        precision: Precision = "strict",
        within: AbstractContextManager[Any] | None = None,
    ) -> list[torch.Tensor]:
        """The reference's outputs on copies of the inputs, and then those of the copies that it updates."""
        wide = precision == "exact"
        tensors = [copy_of(t, torch.float64 if wide and _real(t) else t.dtype) for t in inputs.tensors]
        versions = [tensor._version for tensor in tensors]
        model = self._model(precision)
        # Views, so that `unsqueeze_` leaves these their shapes, and an argument that is returned shows as a view.
        arguments = fill(inputs.arguments, [tensor[...] for tensor in tensors])
        models.seed_all(seed, self.device)
        torch.set_default_dtype(torch.float64 if wide else torch.float32)
        try:
            with nullcontext() if precision == "timed" else without_tf32(), within or nullcontext():
                outputs = outputs_of(model(*arguments), self.device)
        finally:
            torch.set_default_dtype(torch.float32)
        # A write may happen to change no value, and one through `.data` is not counted.
        self.updated = [
            index
            for index, (tensor, given) in enumerate(zip(tensors, inputs.tensors, strict=True))
            if index in self.updated or tensor._version != versions[index] or not (wide or identical(tensor, given))
        ]
        return outputs + [tensors[index] for index in self.updated]

    def initial_weights(self) -> dict[str, torch.Tensor]:
        """As they were before any call updated a running mean."""
        return {name: tensor.detach().cpu() for name, tensor in models.weights_of(self._construct()).items()}

    def move_weights(self, when: When | None) -> None:
        self._moved = when
        self.forget_models()

    def forget_models(self) -> None:
        """Free their memory. Each is made anew when it is next needed."""
        self._models.clear()

    def _arguments(self) -> list[Any]:
        models.seed_all(secret_seed(), self.device)
        with nullcontext() if self.device == "cpu" else torch.device(self.device):
            arguments = list(self._module.get_inputs())

        def placed(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.detach() if tensor.device.type == self.device else copy_of(tensor, self.device)

        return list(map_leaves(placed, arguments, torch.Tensor))

    def _shares_no_memory(self) -> bool:
        """False if `get_inputs` returns a constant of the problem's, one tensor twice, or an expanded one."""
        tensors = [*Inputs.of(self._arguments()).tensors, *Inputs.of(self._arguments()).tensors]
        storages = {tensor.untyped_storage().data_ptr() for tensor in tensors}
        return len(storages) == len(tensors) and all(tensor.is_contiguous() for tensor in tensors)

    def _model(self, precision: Precision) -> Any:
        if precision not in self._models:
            model = self._construct()
            self._models[precision] = model.double() if precision == "exact" else model
        return self._models[precision]

    def _construct(self) -> Any:
        arguments = copy.deepcopy(self.init_arguments)
        return models.construct(self._module.Model, arguments, self.weight_seed, self.device, self._moved)


def _real(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and inexact(tensor)


def _whole_numbers(tensor: torch.Tensor) -> bool:
    """Masks, labels and counts kept as floats, which mean nothing once negated or scaled."""
    return all(torch.equal(values, values.round()) for (values,) in chunks(tensor))
