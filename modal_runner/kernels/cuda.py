"""How the judge and a worker share tensors on a GPU, through the driver's IPC handles.

Stopping a process does not stop its kernels, so two steps happen inside the judge's clock. It completes the
inputs, some of whose words were false until then, and it samples the outputs at secret positions.
"""

import contextlib
import ctypes
import secrets
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from modal_runner.kernels.tensors import Layout, identical

_SAMPLED_BYTES = 1 << 14
_OFFSETS = 1 << 64


class _Handle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


class _Memory:
    """Device memory that torch can wrap without owning it."""

    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


@cache
def _driver() -> ctypes.CDLL:
    # The driver's calls use the context that torch makes current here.
    torch.zeros(1, device="cuda")
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: Any) -> None:
    status = getattr(_driver(), function)(*arguments)
    out_of_memory = 2
    if status == out_of_memory:
        raise MemoryError(f"CUDA out of memory in {function}")
    if status:
        raise RuntimeError(f"{function} gave CUDA error {status}")


def driver_version() -> str:
    """The newest CUDA that the driver supports."""
    version = ctypes.c_int()
    _call("cuDriverGetVersion", ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}"


def _allocation(address: int) -> tuple[int, int]:
    base, size = ctypes.c_uint64(), ctypes.c_size_t()
    _call("cuMemGetAddressRange_v2", ctypes.byref(base), ctypes.byref(size), ctypes.c_uint64(address))
    return base.value, size.value


def _locate(address: int) -> tuple[int, int]:
    """The handle of the allocation around an address, and the offset into it."""
    base, handle = _allocation(address)[0], _Handle()
    _call("cuIpcGetMemHandle", ctypes.byref(handle), ctypes.c_uint64(base))
    return int.from_bytes(bytes(handle)), address - base


def place_of(shared: torch.Tensor, output: torch.Tensor) -> int:
    """One number, as an address is on a CPU: the offset, and above it the handle, or 0 for the shared inputs."""
    if not output.numel():
        return 0
    offset = output.data_ptr() - shared.data_ptr()
    handle, offset = (0, offset) if 0 <= offset < len(shared) else _locate(output.data_ptr())
    return handle * _OFFSETS + offset


def _open(handle: int) -> int:
    address, lazy_peer_access = ctypes.c_uint64(), ctypes.c_uint(1)
    parsed = _Handle.from_buffer_copy(handle.to_bytes(ctypes.sizeof(_Handle)))
    _call("cuIpcOpenMemHandle_v2", ctypes.byref(address), parsed, lazy_peer_access)
    return address.value


def _wrap(address: int, size: int) -> torch.Tensor:
    return torch.as_tensor(_Memory(address, size), device="cuda")


def allocate(size: int) -> tuple[torch.Tensor, Any]:
    """Shared memory, and what a worker needs to attach it."""
    # A handle shares a whole allocation, so this one is not torch's, which holds other tensors too.
    # The driver packs allocations under 2 MiB together.
    address, block = ctypes.c_uint64(), 1 << 21
    _call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(-(-size // block) * block))
    return _wrap(address.value, size), _locate(address.value)


def attach(token: tuple[int, int], size: int) -> torch.Tensor:
    return _wrap(_open(token[0]) + token[1], size)


@cache
def _events() -> tuple[Any, Any]:
    return torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)


def timed(function: Callable[..., Any], arguments: list[Any]) -> tuple[Any, int]:
    """The inner clock: events on the current stream, as in KernelBench."""
    started, ended = _events()
    # Named once, because looking it up would be between the events.
    stream = torch.cuda.current_stream()
    started.record(stream)
    returned = function(*arguments)
    ended.record(stream)
    # The whole device, so that work left on another stream is on the judge's clock.
    torch.cuda.synchronize()
    return returned, round(started.elapsed_time(ended) * 1e6)


def has_room(size: int) -> bool:
    return torch.cuda.mem_get_info()[0] > size


def give_back() -> int:
    """Return what torch has cached to the driver, and say how much that was."""
    held = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    return held - torch.cuda.memory_reserved()


def take_back(size: int) -> None:
    """Cache that much again, so that the next call does not wait for the driver. Without room, it will."""
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(size, dtype=torch.uint8, device="cuda")


@cache
def _cache_sized_buffer() -> torch.Tensor:
    size = max(2 * torch.cuda.get_device_properties(0).L2_cache_size, 1 << 26)
    return torch.empty(size, dtype=torch.uint8, device="cuda")


class CudaLink:
    """The judge's side."""

    def __init__(self, shared: torch.Tensor) -> None:
        self._shared = shared
        self.mapping_ns = 0
        self._opened: dict[int, torch.Tensor] = {}
        self._random = torch.Generator("cuda").manual_seed(secrets.randbits(63))
        self._pinned: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []

    def before_clock(self) -> None:
        # Each mapping keeps the worker's allocation alive, so those of outputs long gone are let go.
        if len(self._opened) > 8 + 2 * len(self._pinned):
            self.let_go()
        self._picks = torch.randint(1 << 62, (_SAMPLED_BYTES,), device="cuda", generator=self._random)
        _cache_sized_buffer().zero_()
        self.settle()

    def settle(self) -> None:
        torch.cuda.synchronize()

    def pin(self, claims: list[tuple[Layout, Any]]) -> None:
        self._pinned, self.mapping_ns = [], 0
        for layout, where in claims:
            if layout.nbytes:
                memory = self._bytes(layout, where)
                picks = self._picks % layout.nbytes
                self._pinned.append((memory, picks, memory[picks]))
        self.settle()

    def let_go(self) -> None:
        """Unmap the worker's memory. No tensor that was fetched may be used after this."""
        self._pinned.clear()
        self.settle()
        while self._opened:
            _call("cuIpcCloseMemHandle", ctypes.c_uint64(self._opened.popitem()[1].data_ptr()))

    def moved(self) -> bool:
        """Whether an output has changed since the clock stopped."""
        return not all(identical(memory[picks], then) for memory, picks, then in self._pinned)

    def fetch(self, layout: Layout, where: Any) -> torch.Tensor:
        """A view, not a copy. Raises ValueError if there is no such memory."""
        empty = torch.empty(0, dtype=torch.uint8, device="cuda")
        return layout.over(self._bytes(layout, where) if layout.nbytes else empty)

    def _bytes(self, layout: Layout, where: Any) -> torch.Tensor:
        if type(where) is not int or where < 0:
            raise ValueError("not a place in device memory")
        handle, offset = divmod(where, _OFFSETS)
        if handle and handle not in self._opened:
            started = time.perf_counter_ns()
            try:
                self._opened[handle] = _wrap(*_allocation(_open(handle)))
            except (RuntimeError, OverflowError) as error:
                raise ValueError(f"the output's memory cannot be opened: {error}") from None
            self.mapping_ns += time.perf_counter_ns() - started
        memory = self._opened[handle] if handle else self._shared
        if offset % layout.dtype.itemsize or offset + layout.nbytes > len(memory):
            raise ValueError("the output lies outside its allocation")
        return memory[offset : offset + layout.nbytes]
