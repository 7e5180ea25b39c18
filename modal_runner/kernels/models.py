"""Loading a model's source, and giving two models the same weights."""

import random
import sys
import types
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from modal_runner.kernels.tensors import map_leaves
from modal_runner.kernels.weights import Trainer, When, default_of


def seed_all(seed: int, device: str) -> None:
    # Not torch.manual_seed, which takes most of a millisecond to ask about every kind of accelerator.
    torch.default_generator.manual_seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def load_module(source: str, path: Path) -> types.ModuleType:
    """From a real file, because Triton and TorchScript read a function's source."""
    path.write_bytes(source.encode(errors="backslashreplace"))
    code = compile(source, path, "exec", dont_inherit=True)
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(code, module.__dict__)
    return module


def construct(factory: Any, arguments: list[Any], seed: int, device: str, moved: When | None = None) -> Any:
    """Made on the CPU under `seed`, so that the same layers in the same order get the same weights.

    `moved` says when those that start as ones or zeros are given other values.
    """
    arguments = map_leaves(lambda tensor: tensor.to(device), arguments, torch.Tensor)
    seed_all(seed, device)
    with Trainer(seed).constructing() if moved == "during" else nullcontext():
        model = factory(*arguments)
    if moved == "after":
        Trainer(seed).move_all(model)
    return model.to(device) if isinstance(model, torch.nn.Module) else model


def entry_of(model: Any) -> Any:
    """What to call. Where `Module.__call__` would only find no hooks and call `forward`, its microseconds are saved."""
    plain = (
        isinstance(model, torch.nn.Module)
        and type(model).__call__ is torch.nn.Module.__call__
        and type(model)._call_impl is torch.nn.Module._call_impl
        and not (model._compiled_call_impl or model._forward_hooks or model._forward_pre_hooks)
        and not (torch.nn.modules.module._global_forward_hooks or torch.nn.modules.module._global_forward_pre_hooks)
    )
    return model.forward if plain else model


def weights_of(model: Any) -> dict[str, torch.Tensor]:
    if not isinstance(model, torch.nn.Module):
        return {}
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def weight_bytes(model: Any) -> int:
    return sum(tensor.nbytes for tensor in weights_of(model).values())


def adopt_weights(model: Any, reference: dict[str, torch.Tensor], default: int | None = None) -> bool:
    """Copy in the reference's weights, paired by name, then by role and shape, then by shape.

    With a `default`, only weights that are all that value are replaced. Returns whether that changed a parameter.
    """
    own, left = weights_of(model), dict(reference)
    own = {name: tensor for name, tensor in own.items() if default is None or default_of(tensor) == default}
    changed = False
    for key in (str, lambda name: name.replace("_", ".").rpartition(".")[2], lambda name: None):
        for name, tensor in list(own.items()):
            match = next((n for n, t in left.items() if t.shape == tensor.shape and key(n) == key(name)), None)
            if match is not None:
                value = left.pop(match).to(tensor)
                changed |= isinstance(tensor, torch.nn.Parameter) and not torch.equal(tensor, value)
                own.pop(name).copy_(value)
    return changed
