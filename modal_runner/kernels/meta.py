"""Runs references on torch's meta device, which has shapes and no memory. `modal_runner.sizing` starts this."""

import contextlib
import json
import sys
import tempfile
import time
import weakref
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from modal_runner.kernels import models
from modal_runner.kernels.tensors import Inputs, leaves
from modal_runner.sizing import Size

# A long recurrent network is stepped through in Python. Its peak so far then stands for the whole.
_SECONDS_EACH = 3


class _Peak(TorchDispatchMode):
    """The most bytes alive at once among the tensors made inside it."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.most = self._alive = 0
        self.wrote_to: set[int] = set()
        self._deadline = time.monotonic() + _SECONDS_EACH

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        returned = function(*args, **(kwargs or {}))
        given, made = _storages([args, kwargs]), _storages(returned)
        if function._schema.is_mutable:
            self.wrote_to |= given.keys() & made.keys()
        for key in made.keys() - given.keys():
            self._count(made[key].nbytes())
            weakref.finalize(made[key], self._count, -made[key].nbytes())
        return returned

    def _count(self, change: int) -> None:
        self._alive += change
        self.most = max(self.most, self._alive)


def _storages(tree: Any) -> dict[int, Any]:
    storages = [leaf.untyped_storage() for leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]
    return {storage._cdata: storage for storage in storages}


def _fused_attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    """On the meta device torch would build the whole matrix of scores, which its real kernels never do."""
    return query.new_empty((*query.shape[:-1], value.shape[-1]))


def size_of(source: str, folder: Path) -> Size | None:
    """None if not even its inputs can be made without values."""
    try:
        with torch.device("meta"):
            module = models.load_module(source, folder / "problem.py")
            model = module.Model(*module.get_init_inputs())
            with _Peak() as drawing:
                arguments = list(module.get_inputs())
    except Exception:
        return None
    # An operation that needs values ends the call early, which leaves a lower bound.
    with torch.device("meta"), _Peak() as calling, contextlib.suppress(Exception):
        model(*arguments)
    layers = model.modules() if isinstance(model, torch.nn.Module) else ()
    return Size(
        weights=models.weight_bytes(model),
        inputs=Inputs.of(arguments).nbytes,
        drawing=drawing.most,
        calling=calling.most,
        writes_to_inputs=not calling.wrote_to.isdisjoint(_storages(arguments)),
        uses_cudnn=any(isinstance(layer, torch.nn.modules.conv._ConvNd | torch.nn.RNNBase) for layer in layers),
    )


def main() -> None:
    torch.set_grad_enabled(False)
    setattr(torch.nn.functional, "scaled_dot_product_attention", _fused_attention)  # noqa: B010 - not ours to retype
    # The first operation imports much of torch, which must not count against the first problem's time.
    with contextlib.suppress(TimeoutError), _Peak():
        torch.empty(1, device="meta").softmax(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        sizes = [size_of(source, Path(folder)) for source in json.load(sys.stdin)]
    print(json.dumps([size and asdict(size) for size in sizes]))


if __name__ == "__main__":
    main()
