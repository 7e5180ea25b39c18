"""Runs a launch one thread at a time, in a fixed order, from barrier to barrier."""

import itertools
import traceback
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from modal_runner.puzzles.fault import Fault
from modal_runner.puzzles.garbage import current_line
from modal_runner.puzzles.language import FILENAME, Program, translate
from modal_runner.puzzles.library import ATTRIBUTES, BUILTINS, DTYPES, Block, Dim3
from modal_runner.puzzles.memory import Array, Clock, Thread

# Loop rounds and function calls in one launch. Counted, not timed, so that the answer is the same on any machine.
_MOST_STEPS = 200_000


def simulate(request: dict[str, Any]) -> dict[str, Any]:
    """Each launch's output, up to the first fault."""
    answer: dict[str, Any] = {"outputs": [], "fault": None, "warnings": {}, "accesses": {"reads": 0, "writes": 0}}
    try:
        program = translate(request["code"], ATTRIBUTES)
        for case in request["launches"]:
            launch = _Launch(program, case, answer["warnings"])
            output = launch.run()
            for (thread, kind), count in launch.clock.counts.items():
                answer["accesses"][kind] = max(answer["accesses"][kind], count)
                if count > (request["budget"].get(kind) or count):
                    raise Fault(
                        "over_budget", f"Global {kind} by {thread}: {count}. The budget is {request['budget'][kind]}."
                    )
            answer["outputs"].append(output)
    except Fault as fault:
        # Counts that stop in the middle of a launch would look like smaller ones.
        if fault.name == "unwritten_read":
            answer["warnings"].pop(fault.name, None)
        answer.update(fault=[fault.name, str(fault)[:600]], accesses=None)
    return answer


def _points(sizes: list[int]) -> Iterator[tuple[int, ...]]:
    return (point[::-1] for point in itertools.product(*map(range, sizes[::-1])))


def _dim3(values: Any, rest: int) -> Dim3:
    return Dim3(*values, *[rest] * (3 - len(values)))


def _finish(result: Any) -> Any:
    """A call made where a thread cannot be suspended, such as in a comprehension."""
    if type(result) is not GeneratorType:
        return result
    try:
        next(result)
    except StopIteration as returned:
        return returned.value
    raise Fault("unsupported", f"Line {current_line()}: a barrier cannot be inside a comprehension or a lambda.")


class _Launch:
    def __init__(self, program: Program, case: dict[str, Any], warnings: dict[str, str]) -> None:
        self._program, self._case, self._warnings = program, case, warnings
        self.clock, self._steps = Clock(), 0
        self._arrays = [
            Array(self.clock, a["name"], "input" if n else "output", tuple(a["shape"]), DTYPES[a["dtype"]], a["values"])
            for n, a in enumerate(case["arrays"])
        ]

    def run(self) -> list[float]:
        grid, size = self._case["grid"], self._case["block"]
        for index in _points(grid):
            block = Block(self.clock, self._program.names, _dim3(grid, 1), _dim3(size, 1), _dim3(index, 0))
            threads = {Thread(index, point): self._thread(block, point) for point in _points(size)}
            while threads:
                waiting = self._epoch(threads)
                if waiting and (len(waiting) < len(threads) or len(set(waiting.values())) > 1):
                    line = min(waiting.values())
                    detail = f"Not every thread reaches the barrier on line {line}, which can hang a real GPU."
                    self._warnings.setdefault("divergent_barrier", detail)
                threads = {thread: threads[thread] for thread in waiting}
                self.clock.epoch += 1
        output = self._arrays[0]._values()
        if read := self.clock.unwritten_read:
            self._warnings.setdefault("unwritten_read", f"{read} That value reached no output, index or branch.")
        return output

    def _epoch(self, threads: dict[Thread, Iterator[int]]) -> dict[Thread, int]:
        """Run each thread to its next barrier. Returns the line at which each one that has not ended waits."""
        waiting = {}
        # Held until the epoch ends, because if another thread then writes the cell, the real fault is a race.
        garbage_used = None
        for thread, running in threads.items():
            self.clock.thread = thread
            try:
                if (line := next(running, None)) is not None:
                    waiting[thread] = line
            except Exception as error:
                fault = _as_fault(error, thread)
                if fault.name == "unwritten_read":
                    garbage_used = garbage_used or fault
                elif garbage_used is None or fault.name == "race":
                    raise fault from None
        if garbage_used:
            raise garbage_used
        return waiting

    def _thread(self, block: Block, point: tuple[int, ...]) -> Iterator[int]:
        """Each thread gets its own copy of the module, so that threads share nothing but arrays."""
        modules = block.modules(_dim3(point, 0))

        def import_module(name: str, _globals: Any, _locals: Any, names: Any, _level: int) -> Any:
            if name not in modules:
                raise Fault(
                    "unsupported", f"Line {current_line()}: a kernel can import only math, numba and numpy, not {name}."
                )
            return modules[name if names else name.partition(".")[0]]

        scope = {
            **self._case["constants"],
            "cuda": modules["numba.cuda"], "numba": modules["numba"], "math": modules["math"], "np": modules["numpy"],
            "__builtins__": {**BUILTINS, "__import__": import_module},
            "__step": self._step, "__finish": _finish, "__suspended": lambda result: type(result) is GeneratorType,
        }  # fmt: skip
        exec(self._program.code, scope)
        factory = self._program.factory
        given = [modules["numba.cuda"]] * self._program.takes_cuda
        kernel = _finish(scope[factory](*given)) if factory else scope["call"]
        running = kernel(*self._arrays, *self._case["arguments"])
        if type(running) is GeneratorType:
            yield from running

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Fault(
                "timeout", f"Line {current_line()}: still running after {_MOST_STEPS} steps. Is the loop endless?"
            )


def _as_fault(error: Exception, thread: Thread) -> Fault:
    if isinstance(error, Fault):
        return error
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILENAME]
    where = f"Line {lines[-1]}: " if lines else ""
    return Fault("raised", f"{where}{thread} raised {type(error).__name__}: {error}")
