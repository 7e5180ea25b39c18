"""An import's work in other processes, which keep out the same secrets as this one would."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from ledger.parallel import in_processes_if_long, is_helper
from ledger.transcripts import secrets

T = TypeVar("T")
R = TypeVar("R")


def scrubbing_in_processes(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    under_way = deque[tuple[secrets.Knowledge, T]]()

    def jobs() -> Iterator[tuple[secrets.Knowledge, T]]:
        for item in items:
            under_way.append(job := (secrets.knowledge(), item))
            yield job

    for answer, learnt in in_processes_if_long(partial(_knowing, work), jobs()):
        known, item = under_way.popleft()
        if learnt and secrets.knowledge().in_text != known.in_text:
            # An earlier item has taught a secret since this one was sent.
            answer = work(item)
        elif learnt:
            secrets.learn(learnt)
        yield answer


def _knowing(work: Callable[[T], R], job: tuple[secrets.Knowledge, T]) -> tuple[R, secrets.Knowledge | None]:
    if not is_helper():
        return work(job[1]), None
    secrets.start_from(job[0])
    return work(job[1]), secrets.knowledge()
