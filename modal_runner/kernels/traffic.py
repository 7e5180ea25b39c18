"""How many bytes any kernel for a problem must move. It errs low, since a time that beats it is called impossible."""

import secrets

import torch

from modal_runner.kernels.problem import Problem
from modal_runner.kernels.tensors import Inputs, chunks

_TRIES = 8
_SMALLEST_COUNTED = 1 << 20


def bytes_beyond_cache(problem: Problem) -> int | None:
    """On a GPU, whose L2 cache is flushed before a call and may still hold writes after it. None if it is not known."""
    try:
        return max(0, bytes_moved(problem) - int(torch.cuda.get_device_properties(0).L2_cache_size))
    except Exception:
        # There may be no room, or the reference may refuse a NaN.
        return None


def bytes_moved(problem: Problem) -> int:
    """Zeros are not counted: they may be a structure, such as a triangle, that a kernel can skip."""
    inputs = problem.draw()
    outputs = problem.run(inputs, 0)
    returned = outputs[: len(outputs) - len(problem.updated)]
    # An output that is a view may be one of an input, and cost nothing.
    written = sum(_nonzero_bytes(output) for output in returned if output._base is None)
    nans = _nans(outputs)
    del outputs, returned
    return written + sum(_nonzero_bytes(t) for t in inputs.tensors if _all_needed(problem, inputs, t, nans))


def _all_needed(problem: Problem, inputs: Inputs, tensor: torch.Tensor, nans: int) -> bool:
    """Whether a NaN reaches an output from each of a few places. A table that is only looked into fails this."""
    if not (tensor.is_floating_point() and tensor.is_contiguous()) or tensor.nbytes < _SMALLEST_COUNTED:
        return False
    values = tensor.view(-1)
    for _ in range(_TRIES):
        place = secrets.randbelow(len(values))
        kept = values[place].clone()
        values[place] = torch.nan
        reached = _nans(problem.run(inputs, 0)) > nans
        values[place] = kept
        if not reached:
            return False
    return True


def _nans(outputs: list[torch.Tensor]) -> int:
    return sum(int((values != values).sum()) for output in outputs for (values,) in chunks(output))


def _nonzero_bytes(tensor: torch.Tensor) -> int:
    return sum(int((values != 0).sum()) for (values,) in chunks(tensor)) * tensor.dtype.itemsize
