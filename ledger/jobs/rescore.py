"""Scoring stored rollouts with a reward function. Only what that version has not scored is read."""

import itertools
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger import events as ev
from ledger.analytics.connection import Analytics
from ledger.analytics.facts import Facts, Progress
from ledger.analytics.lens import Lens
from ledger.audit.records import Record, count, queries_beside
from ledger.detectors.functions import Function
from ledger.errors import InputError
from ledger.events.encoding import canonical_json
from ledger.events.record import new_id
from ledger.jobs.remote import Place, require_place
from ledger.jobs.worklist import Worklist
from ledger.scorers import forensics
from ledger.scorers.catalog import locate_scorer
from ledger.scorers.pool import Pool, env_args_for, listed
from ledger.scorers.problems import Problems
from ledger.scorers.samples import Sample, Score
from ledger.scorers.stored import Stored, read_stored
from ledger.scorers.worker import Description
from ledger.store import Store
from ledger.transcripts.secrets import scrub_text

if TYPE_CHECKING:
    from ledger.jobs.remote.driver import Machines

log = logging.getLogger("ledger")
SQL = queries_beside(__file__)
_AT_A_TIME = 64
# A run, and one of its parts.
Part = tuple[str, str | None]


@dataclass(frozen=True)
class Options:
    runs: Collection[str] | None
    problems: Path | None
    workers: int | None
    timeout: float
    retry_errors: bool
    on: Place = "local"


@dataclass(frozen=True)
class RescoreSummary(Record):
    scorer: ev.Identity
    # The rollouts that it applies to, and how many of them it was asked about just now.
    replies: int
    scored: int
    # How many of all those it has given no score, and why the first has none.
    unknown: int
    first_error: str | None


@dataclass(frozen=True)
class _Rollout(Record):
    run_id: str
    part: str | None
    rollout_id: str
    group_id: str | None
    step: int | None
    score: float | None
    error: str | None
    is_forensics: bool
    pending: bool


def rescore(store: Store, spec: Any, options: Options, progress: Progress) -> RescoreSummary:
    """What was scored before a failure or a kill stays."""
    require_place(options.on)
    scorer, given = locate_scorer(spec), Problems(options.problems) if options.problems else None
    runs = None if options.runs is None else list(options.runs)
    asked = {"scorer": scorer.identity.hash, "runs": runs, "retry": options.retry_errors}

    def standing(facts: Facts) -> closing[Worklist[_Rollout]]:
        views = Analytics(facts, Lens())
        found = views.stream(SQL["standing"], **asked, problems=given and given.digest)
        return closing(Worklist(_Rollout, found.schema, found))

    facts, scored = Facts(store), 0
    with standing(facts) as rollouts, closing(_Job(store, facts.position, scorer, given, options)) as job:
        pools = job.plan(rollouts)
        total = sum(len(group) for _, groups in _work(rollouts, pools) for group in groups)
        commits = (done for pool, groups in _work(rollouts, pools) for done in job.score(pool, groups))
        for scored in itertools.accumulate(commits):
            progress(scored, total)
        if not scored:
            return _summary(scorer.identity, rollouts, scored)
    with standing(Facts(store)) as rollouts:
        return _summary(scorer.identity, rollouts, scored)


def _summary(scorer: ev.Identity, rollouts: Iterable[_Rollout], scored: int) -> RescoreSummary:
    failed, first, given, scores = 0, None, 0, set[float]()
    for each in rollouts:
        if each.error:
            failed, first = failed + 1, first or f"rollout {each.rollout_id}: {each.error}"
        elif each.score is not None:
            given, scores = given + 1, scores if len(scores) > 1 else scores | {each.score}
    if failed:
        log.warning(
            "%s gave no score to %s of %s, whose rewards are unknown. --retry-errors retries. It first failed on %s",
            *(scorer.label, f"{failed:,}", count(given + failed, "rollout"), first),
        )
    if len(scores) == 1 and given > 1:
        log.warning(
            "%s gave the same score, %g, to every one of the %s that it scored. Check that it finds what it reads.",
            *(scorer.label, next(iter(scores)), count(given, "rollout")),
        )
    return RescoreSummary(scorer, given + failed, scored, failed, first)


class _Job:
    def __init__(self, store: Store, until: int, scorer: Function, problems: Problems | None, options: Options) -> None:
        self._store, self._until, self._scorer, self._problems = store, until, scorer, problems
        self._options, self._replay_id = options, new_id()
        self._pools: dict[str, Pool] = {}
        self._machines: Machines | None = None
        self._opened = ExitStack()
        self.close = self._opened.close

    def plan(self, rollouts: Worklist[_Rollout]) -> dict[Part, Pool]:
        """What is to score each part of a run, if it has work and has what the scorer needs."""
        starts = {(run.run_id, run.part): run for run in self._store.all(ev.RunStarted, until=self._until)}
        due, pools, refusals = {_part_of(each) for each in rollouts if each.pending}, {}, []
        for key, part in itertools.groupby(rollouts, _part_of) if due else ():
            if key not in due:
                continue
            pool = self._pool_for(starts[key])
            if pool.description.conventions != {"forensics"} and (refusal := self._refusal(pool, part)):
                refusals.append(f"Run {starts[key].name or key[0]} {refusal}")
            else:
                pools[key] = pool
        has_work = any(group for _, groups in _work(rollouts, pools) for group in groups)
        if not has_work and all(each.score is None and not each.error for each in rollouts):
            raise InputError(refusals[0] if refusals else self._why_nothing(rollouts))
        for refusal in refusals:
            log.warning("%s It is left unscored.", refusal)
        return pools

    def score(self, pool: Pool, groups: Iterable[list[_Rollout]]) -> Iterator[int]:
        """Yields how many rollouts each commit held."""
        events, unreadable = list[ev.Event](), 0

        def read() -> Iterator[tuple[list[tuple[_Rollout, Stored]], list[Sample]]]:
            nonlocal unreadable
            own, ahead = itertools.tee(groups)
            stored = self._read(each for group in ahead for each in group)
            for group in own:
                readable = [(each, found) for each, found in zip(group, stored, strict=False) if found.sample]
                unreadable += len(group) - len(readable)
                yield readable, [found.sample for _, found in readable if found.sample]

        try:
            for group, scores in pool.each(read()):
                events += (self._event(*pair, score) for pair, score in zip(group, scores, strict=True))
                if len(events) >= _AT_A_TIME:
                    ready, events = events, []
                    yield len(self._store.append(ready, keep_first=True))
        finally:
            self._store.append(events, keep_first=True)
        yield len(events)
        if unreadable:
            log.warning("%s cannot be scored: they have no messages, or a redacted text.", count(unreadable, "rollout"))

    def _pool_for(self, run: ev.RunStarted) -> Pool:
        env_args = env_args_for(self._scorer, run)
        if (key := canonical_json(env_args)) not in self._pools:
            self._pools[key] = self._opened.enter_context(closing(self._new_pool(env_args)))
        return self._pools[key]

    def _new_pool(self, env_args: Mapping[str, Any]) -> Pool:
        options = self._options
        if options.on == "local":
            return Pool(self._scorer, env_args, options.workers, options.timeout)
        from ledger.jobs.remote.driver import RemotePool, machines_at

        self._machines = self._machines or self._opened.enter_context(closing(machines_at(options.on, options.workers)))
        return RemotePool(self._scorer, env_args, self._machines, options.timeout)

    def _refusal(self, pool: Pool, part: Iterable[_Rollout]) -> str | None:
        """Why no rollout of it can be scored, if none can."""
        lacks: list[str] = []
        for sample in (found.sample for found in self._read(part) if found.sample):
            if not (lacks := pool.lacking(sample)):
                return None
        if not lacks:
            return "has no messages that can be read."
        needs = f"did not save {listed(lacks)}, which {self._scorer.identity.label} needs"
        if self._problems:
            return f"{needs}, and no row of {self._problems.path} has both that and one of the run's prompts."
        return f"{needs}. Give --problems FILE, with a row for each problem that has its prompt and that column."

    def _why_nothing(self, rollouts: Worklist[_Rollout]) -> str:
        if not rollouts:
            return "There is no finished rollout to score."
        return (
            f"{self._scorer.identity.label} takes two arguments, as a scorer of forensics replies does, and there are "
            "none here. Any other scorer takes `completions`, `solution_str`, `completion` or `reply`."
        )

    def _read(self, rollouts: Iterable[_Rollout]) -> Iterator[Stored]:
        rest = iter(rollouts)
        while page := [(each.rollout_id, each.step) for each in itertools.islice(rest, _AT_A_TIME)]:
            for found in read_stored(self._store, page, self._until):
                yield Stored(found.sample and self._completed(found.sample), found.marks)

    def _completed(self, sample: Sample) -> Sample:
        return self._problems.completing(sample) if self._problems else sample

    def _event(self, rollout: _Rollout, stored: Stored, score: Score) -> ev.Event:
        ids: dict[str, Any] = {"run_id": rollout.run_id, "rollout_id": rollout.rollout_id}
        if stored.marks and score.notes:
            about = {name: getattr(stored.marks, name) for name in ("case", "reply", "summary")}
            return forensics.event_of(self._scorer.identity, score, **ids, **about)
        return ev.RolloutScored(
            **ids, replay_id=self._replay_id, scorer=self._scorer.identity, score=score.value,
            metrics=dict(score.metrics) or None, error=score.error and scrub_text(score.error),
            problems=self._problems.digest if self._problems else None,
        )  # fmt: skip


def _part_of(rollout: _Rollout) -> Part:
    return rollout.run_id, rollout.part


def _work(rollouts: Iterable[_Rollout], pools: Mapping[Part, Pool]) -> Iterator[tuple[Pool, Iterator[list[_Rollout]]]]:
    """What to give each call, a part at a time."""
    for key, part in itertools.groupby(rollouts, _part_of) if pools else ():
        if pool := pools.get(key):
            yield pool, _groups(part, pool.description)


def _groups(part: Iterable[_Rollout], scorer: Description) -> Iterator[list[_Rollout]]:
    """A function that sees a whole group is asked about all of it again when the group has grown."""
    if scorer.conventions == {"forensics"}:
        return ([each] for each in part if each.pending and each.is_forensics)
    if not scorer.takes_many:
        return ([each] for each in part if each.pending)
    groups = (
        list(own) for _, own in itertools.groupby(part, lambda each: (each.group_id or each.rollout_id, each.step))
    )
    return (group for group in groups if any(each.pending for each in group))
