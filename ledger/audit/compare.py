"""Two runs, paired by problem, and whatever makes the pairing unfair."""

import itertools
import json
from array import array
from collections import defaultdict
from collections.abc import Iterator, MutableSequence, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from statistics import fmean
from typing import Any

from ledger.analytics.connection import Analytics
from ledger.audit.intervals import mean_interval
from ledger.audit.lenses import find_run
from ledger.audit.records import Record, ask, queries_beside
from ledger.audit.runs import warn_of_mixed_timings
from ledger.errors import InputError

SQL = queries_beside(__file__)
_SIGNS_SHOWN = 3
# How a run was sized, or where it wrote, is no part of its task.
_INCIDENTAL_ARGUMENTS = {"ledger", "ledger_url", "num_train_examples", "num_eval_examples"}


@dataclass(frozen=True)
class Difference(Record):
    """Over the problems where both runs know the measure. Each problem counts once, however many rollouts it has."""

    measure: str
    problems: int
    first: float | None = None
    second: float | None = None
    # The second less the first.
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    # The problems on which the second is higher, and lower.
    higher: int = 0
    lower: int = 0


@dataclass(frozen=True)
class Comparison(Record):
    first_run: str
    second_run: str
    # The reward comes first.
    differences: tuple[Difference, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Settings(Record):
    env: str
    status: str
    kind: str
    args: str | None
    sampling: str | None
    rewards: str
    policies: tuple[str, ...]
    detectors: tuple[str, ...]


@dataclass
class _Side:
    run: _Settings
    # By measure, its mean on each problem where both runs have one.
    means: dict[str, MutableSequence[float]] = field(default_factory=lambda: defaultdict(lambda: array("d")))
    devices: set[str] = field(default_factory=set)
    problems: int = 0
    shared_problems: int = 0
    rollouts: int = 0
    unknown: int = 0
    without_problem: int = 0


def _add_measures(views: Analytics, sides: dict[str, _Side]) -> None:
    """A problem at a time, so that memory does not grow with the runs."""
    batches = views.stream(SQL["measures"], runs=list(sides))
    rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    for (measure, problem), own in itertools.groupby(rows, itemgetter(0, 1)):
        known = defaultdict[str, list[float]](list)
        for _, _, run_id, value, device in own:
            known[run_id] += [] if value is None else [value]
            if measure == "reward":
                side = sides[run_id]
                side.devices.update([device] if device else [])
                side.rollouts += 1
                side.unknown += value is None
                side.without_problem += not problem
        for run_id, values in known.items() if problem else ():
            if measure == "reward":
                sides[run_id].problems += 1
                sides[run_id].shared_problems += len(known) == 2
            if len(known) == 2 and all(known.values()):
                sides[run_id].means[measure].append(sum(values) / len(values))


def compare(views: Analytics, first_run: str, second_run: str) -> Comparison:
    first_run, second_run = (find_run(views.facts.store, run) for run in (first_run, second_run))
    if first_run == second_run:
        raise InputError(f"Both of those are the run {first_run}. To see what a lens changes, use `ledger diff`.")
    views.keep("rubric_traits")
    sides = {run_id: _Side(_run(views, run_id)) for run_id in (first_run, second_run)}
    _add_measures(views, sides)
    first, second = sides.values()
    others = sorted((first.means.keys() & second.means.keys()) - {"reward"})
    differences = [_difference(name, first.means[name], second.means[name]) for name in ("reward", *others)]
    signs = views.ask(SQL["rubrics"], first=first_run, second=second_run)
    warnings = (*_of_problems(first, second, differences[0]), *_of_settings(first, second), *_of_rubrics(signs))
    warn_of_mixed_timings(views)
    return Comparison(first_run, second_run, (differences[0], *(d for d in differences[1:] if d.problems)), warnings)


def _run(views: Analytics, run_id: str) -> _Settings:
    if not (found := ask(views, _Settings, SQL["settings"], run=run_id)):
        raise InputError(f"The run {run_id} had not started by position {views.position}.")
    return found[0]


def _difference(measure: str, first: Sequence[float], second: Sequence[float]) -> Difference:
    if not first:
        return Difference(measure, 0)
    # Rounded, so that means which are equal on paper tie.
    gaps = [round(after - before, 12) for before, after in zip(first, second, strict=True)]
    low, high = mean_interval(gaps) or (None, None)
    higher, lower = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    return Difference(measure, len(gaps), fmean(first), fmean(second), fmean(gaps), low, high, higher, lower)


def _of_problems(first: _Side, second: _Side, reward: Difference) -> Iterator[str]:
    shared = first.shared_problems
    if not shared:
        yield "The runs share no problem, so nothing is compared. A problem is known by its prompt and its answer."
    elif not first.problems == second.problems == shared:
        yield (
            f"Their problems differ: the first has {first.problems:,} and the second {second.problems:,}. "
            f"Only the {shared:,} that they share are compared."
        )
    if reward.problems == 1:
        yield "One problem gives no interval."
    elif reward.problems and reward.ci_low == reward.ci_high:
        yield "Every problem's reward differs by the same amount. An interval of no width proves nothing of others."
    for name, side in (("first", first), ("second", second)):
        if side.unknown:
            yield (
                f"{side.unknown:,} of the {name} run's {side.rollouts:,} rewards are unknown, and are left out. If "
                "those are its failures, that flatters it. See the view unknown_rewards."
            )
        if side.without_problem:
            yield f"{side.without_problem:,} of the {name} run's rollouts name no problem, and are left out."
        if side.run.status == "voided":
            yield f"The {name} run was voided."
        if side.run.kind == "train":
            yield f"The {name} run is a training run, so its means mix all of its steps."


def _of_settings(first: _Side, second: _Side) -> Iterator[str]:
    one, other = first.run, second.run
    if one.env != other.env:
        yield f"Their environments differ, and so may their rubrics: {one.env} and {other.env}."
    if first.devices and second.devices and first.devices != second.devices:
        devices = (", ".join(sorted(side.devices)) for side in (first, second))
        yield "Their devices differ: {} against {}.".format(*devices)
    if (one.rewards, one.policies, one.detectors) != (other.rewards, other.policies, other.detectors):
        yield "They are seen through different detectors or policies. Give --detector and --policy to use the same."
    for column, words in (("args", "environments' arguments"), ("sampling", "sampling settings")):
        ours, theirs = (json.loads(getattr(run, column) or "{}") for run in (one, other))
        names = sorted((ours.keys() | theirs.keys()) - _INCIDENTAL_ARGUMENTS)
        if differing := [name for name in names if _setting(ours, name) != _setting(theirs, name)]:
            yield f"Their {words} differ in {', '.join(differing)}."


def _setting(settings: dict[str, Any], name: str) -> Any:
    """Some releases of verifiers write out defaults that others leave unsaid."""
    value = settings.get(name)
    return None if value == {} or (name, value) == ("n", 1) else value


def _of_rubrics(signs: list[dict[str, Any]]) -> Iterator[str]:
    if signs:
        told = "; ".join(
            "{trait} is {first} in the first and {second} in the second".format(**s) for s in signs[:_SIGNS_SHOWN]
        )
        more = f"; and {len(signs) - _SIGNS_SHOWN} more" if len(signs) > _SIGNS_SHOWN else ""
        yield f"Their rubrics seem to differ, so compare a metric and not the reward: {told}{more}."
