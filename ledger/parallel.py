"""Using more than one core."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
# The rest of the work holds the GIL, so more gain nothing.
_THREADS = 2
_MOST_PROCESSES = 8


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, for work that is partly hashing and compressing. Few items are under way, so memory stays flat."""
    with ThreadPoolExecutor(_THREADS) as threads:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(threads.submit(work, item))
            if len(waiting) > 2 * _THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def in_processes(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, for work that is worth a second of starting up. It and its items must pickle.

    Not multiprocessing, which would import the user's script again. What a worker fails at is done here, where its
    error can be raised.
    """
    count = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, len(items))
    command = [sys.executable, "-Pc", f"from {__name__} import _serve; _serve()"]
    with ExitStack() as stack:
        answers = []
        for number in range(count := min(count, _MOST_PROCESSES) if count > 1 else 0):
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            worker = stack.enter_context(subprocess.Popen(command, **pipes))
            stack.callback(worker.kill)
            assert worker.stdin and worker.stdout
            with suppress(BrokenPipeError), worker.stdin:
                pickle.dump((work, items[number::count]), worker.stdin)
            answers.append(worker.stdout)
        for number, item in enumerate(items):
            try:
                yield pickle.load(answers[number % count]) if count else work(item)
            except (EOFError, pickle.UnpicklingError):
                yield work(item)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The work makes millions of objects and no cycles.
    gc.set_threshold(1_000_000)
    work, items = pickle.load(sys.stdin.buffer)
    for item in items:
        pickle.dump(work(item), sys.stdout.buffer)
        sys.stdout.flush()
