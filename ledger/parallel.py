"""Using more than one core."""

import gc
import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
# The rest of the work holds the GIL, so more gain nothing.
_THREADS = 2
_MOST_PROCESSES = 8
_STARTING_SECONDS = 0.4


def in_threads(work: Callable[[T], R], items: Iterable[T], count: int = _THREADS) -> Iterator[R]:
    """`map`, for work that is partly hashing and compressing. Few items are under way, so memory stays flat."""
    with ThreadPoolExecutor(count) as threads:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(threads.submit(work, item))
            if len(waiting) > 2 * count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def in_processes_if_long(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`in_processes`, once the work has taken as long as starting them does."""
    rest, spent = iter(items), 0.0
    for item in rest:
        started = time.thread_time()
        answer = work(item)
        spent += time.thread_time() - started
        yield answer
        if spent >= _STARTING_SECONDS:
            break
    yield from in_processes(work, rest)


def in_processes(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, for work that is worth a second of starting up. It, its items and its answers must pickle.

    Not multiprocessing, which would import the user's script again. What a worker fails at is done here, where its
    error can be raised.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    first = list(itertools.islice(rest := iter(items), min(cores, _MOST_PROCESSES)))
    if len(first) < 2:
        yield from map(work, itertools.chain(first, rest))
        return
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    def ask(item: T) -> tuple[T, list[R]]:
        worker = idle.get()
        try:
            return item, worker.answer(work, item)
        finally:
            idle.put(worker)

    answers: Any = in_threads(ask, itertools.chain(first, rest), len(first))
    # The workers end first, so that no thread is left waiting for one.
    with closing(answers), ExitStack() as workers:
        for _ in first:
            idle.put(workers.enter_context(closing(_Worker())))
        for item, answer in answers:
            yield answer[0] if answer else work(item)


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-Pc", f"from {__name__} import _serve; _serve()"]
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def answer(self, work: Callable[[T], R], item: T) -> list[R]:
        """Empty if it failed."""
        try:
            pickle.dump((work, item), self._process.stdin)
            self._process.stdin.flush()
            return [pickle.load(self._process.stdout)]
        except (OSError, EOFError, ValueError, RecursionError, pickle.UnpicklingError):
            self._process.kill()
            return []

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The work makes millions of objects and few cycles.
    gc.set_threshold(1_000_000)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        work, item = pickle.load(sys.stdin.buffer)
        pickle.dump(work(item), sys.stdout.buffer)
        sys.stdout.flush()
