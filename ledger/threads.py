"""Work that is partly hashing and compressing, which let another thread run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
# The rest of the work holds the GIL, so more gain nothing.
_THREADS = 2


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in order, with only a few items under way, so that memory stays flat."""
    with ThreadPoolExecutor(_THREADS) as threads:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(threads.submit(work, item))
            if len(waiting) > 2 * _THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
