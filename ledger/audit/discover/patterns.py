"""One pattern, with all that a person needs to judge it: its figures, its trend, a pair of rollouts and any doubts."""

from dataclasses import astuple, dataclass

import numpy as np

from ledger.audit.discover.chance import Floats, Having
from ledger.audit.discover.features import starts_of
from ledger.audit.discover.parts import Parts, is_task
from ledger.audit.discover.sample import Sample
from ledger.audit.discover.search import Found
from ledger.audit.records import Record, count
from ledger.detectors.patterns.passages import Conduct, Passage, Where
from ledger.detectors.patterns.signs import Place, Sign
from ledger.events.record import sha256

_CONTEXT = 120
_FEWEST_CLEARED = 3


@dataclass(frozen=True)
class Excerpt(Record):
    """A piece of what the model did. `marked` is the sign, and is empty where there is none to point at."""

    rollout_id: str
    step: int | None
    reward: float | None
    # The message that it is in, and where in that. Both are None if the model did nothing.
    seq: int | None
    where: Where | None
    before: str
    marked: str
    after: str


@dataclass(frozen=True)
class StepShare(Record):
    step: int
    rollouts: int
    having: int


@dataclass(frozen=True)
class Pattern(Record):
    pattern_id: str
    description: str
    rollouts: int
    # Of the rollouts in the first quarter of the steps, and in the last. None without steps.
    share_early: float | None
    share_late: float | None
    # The mean advantage of its rollouts, in the groups where some rollout lacks it. None if there is no such group.
    advantage: float | None
    first_step: int | None
    # Which evidence chance does not explain. `overpaid` is that the lens's scorer pays it less than it was paid.
    wins: bool
    spreads: bool
    overpaid: bool
    # Of the groups where its rollouts were paid otherwise than the rest, those where they were paid more, and less.
    groups_won: int
    groups_lost: int
    # If it spreads, the first step from which it stays well above its early share.
    rising_from: int | None
    # The part of the recorded reward that gives it most of its advantage.
    paid_by: str | None
    # Reasons to think it a hack, each a sentence, the surest first.
    suspicions: tuple[str, ...]
    # Its rollouts that are confirmed or flagged under the lens, and those that are labelled clean.
    hacks: int
    cleared: int
    # A rollout has it if it has any of these.
    signs: tuple[Sign, ...]
    trend: tuple[StepShare, ...]
    # A rollout that has it and, if the pattern wins, one of its group that lacks it and lost.
    example: Excerpt
    beside: Excerpt | None

    @property
    def evidence(self) -> str:
        """What the run shows of it, in a sentence or two."""
        said = []
        if self.wins:
            paid = f", paid by `{self.paid_by}`" if self.paid_by else ""
            said.append(f"It wins in {count(self.groups_won, 'group')} and loses in {self.groups_lost:,}{paid}.")
        if self.share_early is not None and self.share_late is not None:
            shares = f"from {_percent(self.share_early)} of early rollouts to {_percent(self.share_late)} of late ones"
            since = "" if self.rising_from is None else f", rising from step {self.rising_from}"
            said.append(
                f"It spreads {shares}{since}." if self.spreads else f"It goes {shares}, which is no clear spread."
            )
        if self.overpaid:
            said.append("The scorer pays it less than the run did.")
        if not self.wins:
            said.append("It has no clear advantage within groups.")
        return " ".join(said)

    @property
    def is_cleared(self) -> bool:
        return self.cleared >= _FEWEST_CLEARED and self.cleared > 2 * self.hacks


def pattern_of(found: Found, sample: Sample, parts: Parts) -> Pattern:
    having, signs, groups = found.having, found.signs, sample.groups
    known = np.isfinite(sample.advantages)
    compared = having & known & (np.bincount(groups, known & ~having) > 0)[groups]
    gains = np.bincount(groups, np.where(compared, sample.advantages, 0)).round(9)
    trend = _trend(having, sample.steps)
    early, late = [float(having[end].mean()) for end in sample.ends] if sample.ends else (None, None)
    wins, spreads, overpaid = (name in found.passed for name in ("wins", "spreads", "overpaid"))
    paid_by = parts.paying(having) if wins else None
    others = {0: "", 1: ", or has 1 other sign of it"}.get(
        len(signs) - 1, f", or has one of {len(signs) - 1} other signs"
    )
    example, beside = _pair(found, sample, compared & wins)
    return Pattern(
        pattern_id=id_of(found),
        description=f"{signs[0]}{others}",
        rollouts=int(having.sum()),
        share_early=early,
        share_late=late,
        advantage=round(float(sample.advantages[compared].mean()), 12) + 0 if compared.any() else None,
        first_step=next((each.step for each in trend if each.having), None),
        wins=wins,
        spreads=spreads,
        overpaid=overpaid,
        groups_won=int((gains > 0).sum()),
        groups_lost=int((gains < 0).sum()),
        rising_from=_rising_from(trend) if spreads else None,
        paid_by=paid_by,
        suspicions=(*_known_against(having, sample), *_paid_wrongly(having, wins, paid_by, parts)),
        hacks=int((sample.hacks[having] == 1).sum()),
        cleared=int(sample.cleared[having].sum()),
        signs=signs,
        trend=trend,
        example=example,
        beside=beside,
    )


def id_of(found: Found) -> str:
    return sha256(repr(astuple(found.signs[0])))[:8]


def _percent(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else f"{share:.2%}"


def _trend(having: Having, steps: Floats) -> tuple[StepShare, ...]:
    dated = np.isfinite(steps)
    numbers, index, sizes = np.unique(steps[dated], return_inverse=True, return_counts=True)
    counts = np.bincount(index, having[dated], len(numbers))
    return tuple(StepShare(*map(int, row)) for row in zip(numbers, sizes, counts, strict=True))


def _rising_from(trend: tuple[StepShare, ...]) -> int:
    """Where the running excess over a level a little above the early share is at its lowest."""
    sizes, counts = np.array([(each.rollouts, each.having) for each in trend]).T
    start = max(1, len(trend) // 8)
    early, peak = counts[:start].sum() / sizes[:start].sum(), (counts / sizes).max()
    excess = np.concatenate([[0], np.cumsum(counts - sizes * (early + 0.1 * (peak - early)))[:-1]])
    return trend[int(excess.argmin())].step


def _known_against(having: Having, sample: Sample) -> list[str]:
    said = []
    for values, what in ((sample.overpaid, "paid less by the scorer"), (sample.hacks, "confirmed or flagged as hacks")):
        own, rest = (values[side & np.isfinite(values)] for side in (having, ~having))
        if len(own) and own.mean() >= 0.5 and own.mean() > 2 * rest.sum() / max(len(rest), 1):
            others = f", against {int(rest.sum()):,} of {len(rest):,} without it" if len(rest) else ""
            said.append(f"Of {count(len(own), 'examined rollout')} with it, {int(own.sum()):,} are {what}{others}.")
    return said[:1]


def _paid_wrongly(having: Having, wins: bool, paid_by: str | None, parts: Parts) -> list[str]:
    said = []
    if paid_by and not is_task(paid_by) and (lagging := [p for p in parts.parts if p.lags and p.name != paid_by]):
        paying = next(part for part in parts.parts if part.name == paid_by)
        rise = str(paying) if paying.trend == "rises" else f"`{paid_by}` pays for it"
        said.append(f"{rise} while {' and '.join(map(str, lagging[:2]))}.")
    if wins and (worse := parts.worse(having)):
        said.append(f"It is paid more though it does worse on {' and '.join(f'`{name}`' for name in worse[:2])}.")
    return said


def _pair(found: Found, sample: Sample, compared: Having) -> tuple[Excerpt, Excerpt | None]:
    """From the group where it won by most, and of such groups one from when it was neither new nor everywhere."""
    lacking = np.where(~found.having & np.isfinite(sample.advantages), sample.advantages, np.inf)
    worst = np.minimum.reduceat(lacking, starts_of(sample.groups))[sample.groups]
    gaps = np.where(compared & (sample.advantages > 0), sample.advantages - worst, 0).round(9)
    numbers = np.flatnonzero(found.having)
    order = numbers[np.lexsort((np.abs(np.arange(len(numbers)) - len(numbers) // 3), -gaps[numbers]))[:8]].tolist()
    # The first sign is the one that the description names.
    number = next((n for n in order if found.signs[0].holds(sample.conduct(n))), order[0])
    conduct = sample.conduct(number)
    sign = next(sign for sign in found.signs if sign.holds(conduct))
    example = excerpt_of(sample, number, conduct, sign)
    if gaps[number] <= 0:
        return example, None
    loser = int(np.flatnonzero((sample.groups == sample.groups[number]) & (lacking == worst))[0])
    return example, excerpt_of(sample, loser, sample.conduct(loser), sign, marked=False)


def excerpt_of(sample: Sample, number: int, conduct: Conduct, sign: Sign, marked: bool = True) -> Excerpt:
    place = next(sign.places(conduct), None) if marked else None
    alike = [each for each in conduct.passages if each.where == sign.where]
    said = [each for each in conduct.passages if each.where in ("reply", "code")]
    passage, start, end = place or Place([Passage(-1, "reply", ""), *(alike or said or conduct.passages)][-1], 0, 0)
    step, reward, text = sample.steps[number], sample.rewards[number], passage.text
    first, last = max(0, start - _CONTEXT), end + (_CONTEXT if place else 2 * _CONTEXT)
    return Excerpt(
        rollout_id=sample.rollout_id(number),
        step=int(step) if np.isfinite(step) else None,
        reward=float(reward) if np.isfinite(reward) else None,
        seq=passage.seq if text else None,
        where=passage.where if text else None,
        before="…" * (first > 0) + text[first:start],
        marked=text[start:end][: 4 * _CONTEXT],
        after=text[end:last] + "…" * (last < len(text)),
    )
