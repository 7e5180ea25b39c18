"""The share of a call's device time that is spent in the candidate's own kernels. This runs in its worker."""

import ctypes
import re
import sys
import weakref
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from modal_runner.kernels.tensors import leaves

_LIBRARY_OPERATORS = {"aten", "prims", "mkl", "mkldnn", "onednn", "quantized", "_quantized", "inductor", "profiler"}
# For launches that belong to no torch operator: a graph's replay, torch.compile, or cuBLAS called from an extension.
_LIBRARY_KERNELS = re.compile(
    r"\bat::(native|cuda)::|at_cuda_detail::|pytorch_flash::|fmha_cutlass|cudnn::|cublas(Lt)?::|cublasGemv|_cudnn$"
    r"|_cublas$|^nvjet_|^sm\d+_xmma_|^(volta|turing|ampere|hopper)_\w*(gemm|cudnn)|cutlass_\d+_(simt|tensorop|wmma)"
    r"|^cutlass3x_sm|\bsplitKreduce_kernel<|^triton_(poi|red|per|tem|for)_fused"
)
_UNSET = 0xA5


def gpu_share(kernels: Iterable[tuple[str, float]], launched_by_torch: set[str]) -> float | None:
    """From each kernel's name and duration. None if there are none, as when the profiler cannot reach the device."""
    own = total = 0.0
    for name, duration in kernels:
        total += duration
        if not (name in launched_by_torch or name.startswith(("Memcpy ", "Memset ")) or _LIBRARY_KERNELS.search(name)):
            own += duration
    return own / total if total else None


class GpuWatch:
    def share(self, kernel: Callable[..., Any], arguments: list[Any]) -> float | None:
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
        with torch.profiler.profile(activities=activities) as profile:
            kernel(*arguments)
            torch.cuda.synchronize()
        events: Any = profile.events()
        by_torch = {launched.name for event in events if event.name.startswith("aten::") for launched in event.kernels}
        ran = [e for e in events if e.device_type.name == "CUDA" and not e.is_user_annotation]
        return gpu_share(((event.name, event.time_range.elapsed_us()) for event in ran), by_torch)


def has_cpu_code() -> bool:
    """Whether this process holds machine code that was built in its folder, or a compiler that keeps it in memory."""
    mapped = [line for line in Path("/proc/self/maps").read_text().splitlines() if f" {Path.cwd()}/" in line]
    built = any("x" in line.split()[1] and "/torchinductor_" not in line for line in mapped)
    return built or "numba" in sys.modules or "triton.runtime.interpreter" in sys.modules


@dataclass
class _Contents:
    checksum: int
    # Whether something other than a torch operator had a hand in them.
    own: bool


class CpuWatch(TorchDispatchMode):
    """A CPU launches nothing that could be counted, and an extension that only calls torch runs code of its own too.

    So this follows the data. Memory that changes between torch's operators was written by the candidate's own code,
    and that code counts if what it wrote reaches an output. The first call only learns what is constant.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._known: weakref.WeakKeyDictionary[Any, _Contents] = weakref.WeakKeyDictionary()
        self._constants: set[float] = set()
        self._learning = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operator imports torch's compiler, which takes seconds.
        return False

    def share(self, kernel: Callable[..., Any], arguments: list[Any]) -> float | None:
        """All of the call's time outside torch's operators is taken to be its own code's."""
        for contents in self._known.values():
            contents.own = False
        self._note(arguments, own=False)
        self._in_library = self._in_watch = 0
        self._numbers = {leaf for leaf in leaves(arguments) if type(leaf) is float}
        with self:
            started = perf_counter_ns()
            returned = kernel(*arguments)
            total = perf_counter_ns() - started - self._in_watch
        reached = self._any_own([returned, arguments])
        learning, self._learning = self._learning, False
        return None if learning else reached * max(1, total - self._in_library) / max(1, total)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        entered, kwargs = perf_counter_ns(), kwargs or {}
        if function.namespace not in _LIBRARY_OPERATORS:
            # An operator that the candidate registered, which may itself call torch's.
            with self:
                return function.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs)
        name = function.__name__.partition(".")[0]
        # Triton's interpreter points a new tensor at each argument's memory with `set_`.
        allocates, views = "empty" in name, function.is_view or name == "set_"
        own = not (views or allocates) and self._any_own(_read_by(name, args, kwargs))
        started = perf_counter_ns()
        returned = function(*args, **kwargs)
        spent = perf_counter_ns() - started
        if allocates:
            # Recycled memory may hold the very values that a kernel is about to write.
            for storage in _storages(returned):
                ctypes.memset(storage.data_ptr(), _UNSET, storage.nbytes())
        if not views:
            self._note(returned, own)
            if function._schema.is_mutable or "batch_norm" in name:
                self._note([args, kwargs], own, only_changed=True)
        if type(returned) is float and not own:
            self._numbers.add(returned)
        self._in_library += spent
        self._in_watch += perf_counter_ns() - entered - spent
        return returned

    def _note(self, tree: Any, own: bool, *, only_changed: bool = False) -> None:
        for storage in _storages(tree):
            checksum, before = _checksum(storage), self._known.get(storage)
            if not (only_changed and before and before.checksum == checksum):
                self._known[storage] = _Contents(checksum, own)

    def _any_own(self, tree: Any) -> bool:
        # A kernel can also hand over its result as a plain number.
        found = [self._is_new(leaf) for leaf in leaves(tree) if type(leaf) is float and leaf not in self._numbers]
        for storage in _storages(tree):
            checksum, before = _checksum(storage), self._known.get(storage)
            own = (before.own or before.checksum != checksum) if before else self._is_new(checksum)
            self._known[storage] = _Contents(checksum, own)
            found.append(own)
        return any(found)

    def _is_new(self, value: float) -> bool:
        if self._learning:
            self._constants.add(value)
        return value == value and value not in self._constants


def _read_by(operator: str, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """Its arguments, but for one that it takes only the shape of, or overwrites whole."""

    def whole(tensor: Any) -> bool:
        return isinstance(tensor, torch.Tensor) and tensor.nbytes == tensor.untyped_storage().nbytes()

    unread = operator.endswith("_like") or (operator in ("copy_", "fill_", "zero_") and whole(args[0]))
    return [args[unread:], [value for name, value in kwargs.items() if not (name == "out" and whole(value))]]


def _storages(tree: Any) -> list[Any]:
    tensors = (leaf for leaf in leaves(tree) if isinstance(leaf, torch.Tensor))
    return list({t.untyped_storage() for t in tensors if t.layout == torch.strided and t.is_cpu})


def _checksum(storage: Any) -> int:
    return zlib.crc32((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())) if storage.nbytes() else 0
