"""What runs on another machine, whether under Ray or in a Modal container.

It is sent pickles and answers in JSON. The function runs in a process of its own, with the same limits as at home.
"""

import json
import pickle
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from typing import Any

from ledger.detectors.catalog import Detector
from ledger.detectors.functions import Function
from ledger.detectors.scanner import Scanner
from ledger.errors import InputError
from ledger.events import Identity, VerdictRecorded
from ledger.files import scratch_folder
from ledger.jobs.remote.parcel import Parcel

# For each item of a batch its answer, or None where there was an error or an outage.
Answers = Callable[[Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Lost:
    """A batch that had no answer, after retries."""

    why: str


@dataclass(frozen=True)
class Scanning:
    identity: Identity
    parcel: Parcel
    concurrency: int | None

    def start(self, launch: dict[str, Any], stack: ExitStack) -> Answers:
        scanner = Scanner(Detector(self.identity, launch), workers=1, concurrency=self.concurrency)
        stack.callback(scanner.close)

        def answers(subjects: Sequence[Any]) -> list[Any]:
            given = (each for each in scanner.scans(subjects) if isinstance(each, VerdictRecorded) and not each.error)
            found = {verdict.subject: verdict.model_dump(exclude={"subject", "detector"}) for verdict in given}
            return [found.get(subject) for subject, _ in subjects]

        return answers


@dataclass(frozen=True)
class Scoring:
    identity: Identity
    parcel: Parcel
    env_args: dict[str, Any]
    seconds: float

    def start(self, launch: dict[str, Any], stack: ExitStack) -> Answers:
        from ledger.scorers.pool import Pool

        pool = stack.enter_context(closing(Pool(Function(self.identity, launch), self.env_args, 1, self.seconds)))

        def answers(groups: Sequence[Any]) -> list[Any]:
            scored = (scores for _, scores in pool.each((None, samples) for samples in groups))
            return [None if any(s.error and not s.declined for s in own) else list(map(asdict, own)) for own in scored]

        return answers


class _Warm:
    """The last job's function stays loaded for its next batch."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._held: tuple[bytes, Answers] | None = None

    def answers_for(self, job: bytes) -> Answers:
        if not self._held or self._held[0] != job:
            self._held = None
            self._stack.close()
            given: Scanning | Scoring = pickle.loads(job)
            # Ray ends a worker, and its children too, without letting it tidy up.
            folder = self._stack.enter_context(scratch_folder(outlasts_children=True))
            self._held = job, given.start(given.parcel.unpack(folder), self._stack)
        return self._held[1]


_warm = _Warm()


def answer(job: bytes, batch: bytes) -> str:
    try:
        return json.dumps({"answers": _warm.answers_for(job)([pickle.loads(item) for item in pickle.loads(batch)])})
    except InputError as error:
        return json.dumps({"refused": str(error)})
