"""Weights as training would leave them, in place of those that start as all ones or all zeros."""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import torch
from torch import nn

# `after` construction reaches every such weight. `during` it also reaches a model that folds them into others.
When = Literal["after", "during"]


def default_of(tensor: torch.Tensor) -> int | None:
    """1 or 0, if that is every value."""
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or not tensor.is_floating_point() or tensor.dtype.itemsize < 2:
        return None
    first = float(tensor.detach()[(0,) * tensor.dim()]) if tensor.numel() else None
    return int(first) if first in (0, 1) and bool((tensor == first).all()) else None


def defaults_in(model: Any) -> dict[str, int]:
    named = model.named_parameters() if isinstance(model, nn.Module) else ()
    return {name: default for name, tensor in named if (default := default_of(tensor)) is not None}


class Trainer:
    """The nth weight of one size and default gets the same values in any model. Torch's own generator is not used."""

    def __init__(self, seed: int) -> None:
        self._seed, self._seen = seed, defaultdict[tuple[int, int], list[torch.Tensor]](list)

    def move(self, tensor: torch.Tensor, default: int) -> None:
        kind = (tensor.numel(), default)
        # A model may set a layer's weights again after the layer has, and its candidate need not.
        seen = self._seen[kind]
        place = next((index for index, earlier in enumerate(seen) if earlier is tensor), len(seen))
        seen[place : place + 1] = [tensor]
        seed = random.Random(f"{self._seed} {kind} {place}").getrandbits(63)
        noise = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float32)
        # At least a tenth, so that a weight of one value cannot land on its default.
        tensor.detach().copy_(default + (noise - 0.5) * 0.8 + (noise - 0.5).sign() * 0.1)

    def move_all(self, model: nn.Module) -> None:
        for name, default in defaults_in(model).items():
            self.move(model.get_parameter(name), default)

    @contextmanager
    def constructing(self) -> Iterator[None]:
        """Moves a weight as soon as `nn.init` or a module of the model's own sets it."""

        def move_if_default(tensor: Any) -> None:
            if isinstance(tensor, nn.Parameter) and (default := default_of(tensor)) is not None:
                self.move(tensor, default)

        def registered(module: nn.Module, _: str, tensor: Any) -> None:
            # Torch's layers register memory that is not yet set, and may happen to hold zeros.
            if not any(kind.__module__.startswith("torch.") for kind in type(module).__mro__[:-2]):
                move_if_default(tensor)

        def followed(initialise: Any) -> Any:
            def initialise_and_move(*args: Any, **kwargs: Any) -> Any:
                move_if_default(tensor := initialise(*args, **kwargs))
                return tensor

            return initialise_and_move

        with ExitStack() as undo:
            undo.enter_context(nn.modules.module.register_module_parameter_registration_hook(registered))
            for name in ("ones_", "zeros_", "constant_"):
                undo.callback(setattr, nn.init, name, getattr(nn.init, name))
                setattr(nn.init, name, followed(getattr(nn.init, name)))
            yield
