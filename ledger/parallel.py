"""Using more than one core, and running other people's code where a hang or a crash costs only one call."""

import atexit
import gc
import itertools
import multiprocessing
import multiprocessing.util
import os
import signal
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from ledger.installed import without_pandas

T = TypeVar("T")
R = TypeVar("R")
# The rest of the work holds the GIL, so more gain nothing.
_THREADS = 2
_MOST_PROCESSES = 8
_STARTING_SECONDS = 0.4
_IDLE_SECONDS = 3
_starting = threading.Lock()
# In a worker, what its `start` returned.
_held: Any = None
_helping = False
_for_good = ExitStack()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processes() -> int:
    """How many `in_processes` uses."""
    return min(cores(), _MOST_PROCESSES)


def batches_of(
    items: Iterable[T], size_of: Callable[[T], int], size: int, count: int | None = None
) -> Iterator[list[T]]:
    """Each ends with the item that brings it to this size, or to this count."""
    batch, reached = [], 0
    for item in items:
        batch.append(item)
        reached += size_of(item)
        if reached >= size or len(batch) == count:
            yield batch
            batch, reached = [], 0
    if batch:
        yield batch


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


def run_to_end(work: Coroutine[Any, Any, R]) -> R:
    """`asyncio.run`, which also works where a loop is running, as in a notebook."""
    import asyncio

    if asyncio._get_running_loop() is None:
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def in_processes_if_long(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`in_processes`, once the work has taken as long as starting them does."""
    rest, spent = iter(items), 0.0
    for item in () if _helpers.are_warm() else rest:
        started = time.thread_time()
        answer = work(item)
        spent += time.thread_time() - started
        yield answer
        if spent >= _STARTING_SECONDS:
            break
    yield from in_processes(work, rest)


def in_processes(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, for work that is worth a second of starting up. It, its items and its answers must pickle."""
    first = list(itertools.islice(rest := iter(items), processes()))
    if len(first) < 2:
        yield from map(work, itertools.chain(first, rest))
        return
    (executor, inherited), waiting, is_sound = _helpers.take(), deque[tuple[T, Future[R]]](), True

    def oldest() -> R:
        nonlocal is_sound
        item, answer = waiting.popleft()
        is_sound &= not answer.exception()
        # What a worker fails at is done here, where its error can be raised as it is.
        return work(item) if answer.exception() else answer.result()

    try:
        for item in itertools.chain(first, rest):
            waiting.append((item, _submit(executor, _help, work, item)))
            if len(waiting) > len(first) + 1:
                yield oldest()
        while waiting:
            yield oldest()
    except BaseException:
        is_sound = False
        raise
    finally:
        if is_sound:
            _helpers.keep(executor, inherited)
        else:
            executor.shutdown(kill_workers=True)


def is_helper() -> bool:
    """Whether this process runs nothing but work for `in_processes`."""
    return _helping


class _Helpers:
    """The processes of `in_processes` wait a moment for a command's next stage, so that it need not start its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # An executor, with what its processes inherited.
        self._idle: tuple[Any, object] | None = None

    def are_warm(self) -> bool:
        return bool((idle := self._idle) and idle[1] == _inheritance())

    def take(self) -> tuple[Any, object]:
        with self._lock:
            if self._idle and self.are_warm():
                idle, self._idle = self._idle, None
                return idle
        return _executor(processes(), helping=True), _inheritance()

    def keep(self, executor: Any, inherited: object) -> None:
        def end() -> None:
            with self._lock:
                if self._idle is not idle:
                    return
                self._idle = None
            executor.shutdown(kill_workers=True)

        timer = threading.Timer(_IDLE_SECONDS, end)
        timer.daemon, idle = True, (executor, inherited)
        with self._lock:
            earlier, self._idle = self._idle, idle
        timer.start()
        if earlier:
            earlier[0].shutdown(kill_workers=True)


def _inheritance() -> object:
    return os.getpid(), dict(os.environ)


def _help(work: Callable[[T], R], item: T) -> R:
    """The work makes millions of objects and few cycles, so those are looked for once, when most objects have gone."""
    answer = work(item)
    gc.collect(0)
    return answer


_helpers = _Helpers()


class WorkerDied(Exception):
    """The process ended during a call, or was ended because the call took too long."""


class OutOfTime(WorkerDied):
    """By the clock."""


class OutOfCpuTime(WorkerDied):
    """Unlike time on the clock, this does not depend on how busy the machine is."""


class Worker:
    """One process, which runs `start` once and then calls what that returned. Both are pickled by cloudpickle."""

    def __init__(self, start: Callable[[], Callable[..., Any]]) -> None:
        self._executor = _executor(1)
        # One of multiprocessing's processes waits for its children as it ends, and runs only these finalisers first.
        ending = {"wait": False, "kill_workers": True}
        self.close = multiprocessing.util.Finalize(self, self._executor.shutdown, kwargs=ending, exitpriority=20)
        self._process = None
        pid = self._run(None, os.getpid)
        self._process = next(child for child in multiprocessing.active_children() if child.pid == pid)
        try:
            self._run(None, _hold, start)
        except BaseException:
            self.close()
            raise

    def call(self, *arguments: Any, seconds: float | None = None, cpu_seconds: float = 0) -> Any:
        """After `WorkerDied` it takes no more calls. Any other exception is the function's own."""
        try:
            return self._run(seconds, _call, cpu_seconds, *arguments)
        except WorkerDied:
            if self._process and self._process.exitcode == -signal.SIGPROF:
                raise OutOfCpuTime(f"it took more than {cpu_seconds:g} s of CPU time") from None
            raise

    def _run(self, seconds: float | None, function: Callable[..., Any], *arguments: Any) -> Any:
        from loky.process_executor import ShutdownExecutorError

        answer = _submit(self._executor, function, *arguments)
        try:
            error = answer.exception(seconds)
        except TimeoutError:
            self.close()
            raise OutOfTime(f"it took more than {seconds:g} s") from None
        if isinstance(error, BrokenExecutor | ShutdownExecutorError):
            self._executor.shutdown()
            raise WorkerDied(f"its process ended with status {self._process and self._process.exitcode}")
        return answer.result()


class Workers:
    """Up to `count` of `Worker`, started as threads ask for them. One that dies is replaced for the next call."""

    def __init__(self, start: Callable[[], Callable[..., Any]], count: int) -> None:
        self._start, self._room, self._closed = start, threading.Semaphore(count), False
        self._idle: list[Worker] = []
        self._all = weakref.WeakSet[Worker]()

    def call(self, *arguments: Any, seconds: float | None = None, cpu_seconds: float = 0) -> Any:
        with self._room:
            worker = self._take()
            answer = worker.call(*arguments, seconds=seconds, cpu_seconds=cpu_seconds)
            self._idle.append(worker)
            return answer

    def add(self, worker: Worker) -> None:
        """One that was started already, to see whether the function loads."""
        self._all.add(worker)
        self._idle.append(worker)

    def close(self) -> None:
        """Calls that are under way raise `WorkerDied`."""
        self._closed = True
        for worker in list(self._all):
            worker.close()

    def _take(self) -> Worker:
        if self._closed:
            raise WorkerDied("it was stopped")
        try:
            return self._idle.pop()
        except IndexError:
            self._all.add(worker := Worker(self._start))
            return worker


def _executor(count: int, *, helping: bool = False) -> Any:
    """loky's, since multiprocessing would run the user's script again in each process."""
    from loky import ProcessPoolExecutor

    # A function that walks a set must give the same answer in every process. Nor may a file in the current folder
    # take the place of a module.
    environment = {"PYTHONHASHSEED": "0", "PYTHONSAFEPATH": "1", "PYTHONWARNINGS": "ignore"}
    return ProcessPoolExecutor(count, initializer=_settle, initargs=(os.getpid(), helping), env=environment)


def _submit(executor: Any, function: Callable[..., R], *arguments: Any) -> Future[R]:
    # A daemon, as verifiers' workers are, may not have children lest they outlive it. Ours do not.
    process = multiprocessing.current_process()
    with _starting:
        daemon, process.daemon = process.daemon, False
        try:
            answer: Future[R] = executor.submit(function, *arguments)
        except RuntimeError as error:
            # It is broken, or was shut down.
            answer = Future()
            answer.set_exception(BrokenExecutor(error))
        finally:
            process.daemon = daemon
    return answer


def _settle(parent: int, helping: bool) -> None:
    global _helping
    from loky import process_executor

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a user's function prints must not be taken for a command's output.
    os.dup2(2, 1)
    # loky would take a model that is being loaded for a leak, and start the process again without it.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**63
    gc.set_threshold(0 if helping else 100_000)
    atexit.register(gc.freeze)
    if _helping := helping:
        _for_good.enter_context(without_pandas())


def _hold(start: Callable[[], Any]) -> None:
    global _held
    _held = start()


def _call(cpu_seconds: float, *arguments: Any) -> Any:
    # The signal ends the process, even in the middle of a regular expression.
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        return _held(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
