"""What scans subjects, whether in workers, on other machines or by a model."""

import itertools
import queue
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from ledger.errors import LedgerError
from ledger.events import Identity, VerdictRecorded

T = TypeVar("T")


class NoVerdict(LedgerError):
    """A dead worker, an outage or a rate limit, after retries. It says nothing about the subject."""


class OverBudget(NoVerdict):
    """The next call could take the spend over its cap, so it was not made."""


class Scans(Protocol):
    identity: Identity

    def scans(self, subjects: Iterable[tuple[str, Any]]) -> Iterator[VerdictRecorded | NoVerdict]:
        """One answer for each hash and its content, in any order."""

    def close(self) -> None: ...


def as_they_end(submitted: Iterator[Future[T]], queued: int) -> Iterator[T | NoVerdict]:
    """Only so many are `queued` at a time, so that memory stays flat."""
    ended, under_way = queue.SimpleQueue[Future[T]](), 0
    while True:
        for answer in itertools.islice(submitted, queued - under_way):
            answer.add_done_callback(ended.put)
            under_way += 1
        if not under_way:
            return
        under_way -= 1
        try:
            yield ended.get().result()
        except NoVerdict as failure:
            yield failure
