"""How the judge and a worker share tensors on a CPU.

The worker is stopped whenever the clock is not running, so it can neither read its inputs early nor finish
its outputs late. Inputs go through shared memory, and outputs are read from where the worker left them.
"""

import ctypes
import mmap
import os
import platform
from collections.abc import Callable
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import torch

from modal_runner.kernels.tensors import Layout
from modal_runner.sandbox.libc import seal_size


def name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"cpu ({next(models, platform.machine())})"


def allocate(file: int, size: int) -> tuple[torch.Tensor, Any]:
    """Shared memory, and what a worker needs to attach it."""
    os.ftruncate(file, size)
    # A worker that shrank the file would crash the judge.
    seal_size(file)
    return attach(file, size), file


def attach(file: int, size: int) -> torch.Tensor:
    return torch.frombuffer(mmap.mmap(file, size), dtype=torch.uint8)


def timed(function: Callable[..., Any], arguments: list[Any]) -> tuple[Any, int]:
    """The inner clock."""
    started = perf_counter_ns()
    returned = function(*arguments)
    return returned, perf_counter_ns() - started


class CpuLink:
    """The judge's side."""

    mapping_ns = 0

    def __init__(self, pid: int) -> None:
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)

    def before_clock(self) -> None:
        pass

    def settle(self) -> None:
        pass

    def pin(self, claims: list[tuple[Layout, Any]]) -> None:
        pass

    def let_go(self) -> None:
        pass

    def moved(self) -> bool:
        return False

    def fetch(self, layout: Layout, address: Any) -> torch.Tensor:
        """Raises ValueError if there is no such memory."""
        if type(address) is not int or not 0 <= address < 2**62:
            raise ValueError("not an address")
        memory = torch.empty(layout.nbytes, dtype=torch.uint8)
        if layout.nbytes:
            view = memoryview((ctypes.c_char * layout.nbytes).from_address(memory.data_ptr()))
            done = 0
            while done < layout.nbytes:
                try:
                    count = os.preadv(self._memory, [view[done:]], address + done)
                except OSError:
                    count = 0
                if count == 0:
                    raise ValueError("the output's memory cannot be read")
                done += count
        return layout.over(memory)
