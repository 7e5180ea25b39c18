"""What matters most in some runs: the hacks, the patterns and triage's findings, in one order.

The order is: suspicious patterns, a part of the reward that rises while the task does not, hacks, other patterns that
spread, triage's findings, and patterns that only win. A run gives at most two patterns.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ledger.analytics.connection import Analytics
from ledger.analytics.facts import Facts, Progress, quietly
from ledger.analytics.lens import Lens, LensChoice
from ledger.audit import triage
from ledger.audit.coverage import Examined, by_detector, examined_in
from ledger.audit.discover import Discovery, discover, rediscover
from ledger.audit.discover.kept import Kept
from ledger.audit.discover.parts import is_task
from ledger.audit.discover.patterns import Pattern
from ledger.audit.discover.sample import SAMPLED
from ledger.audit.records import Record, ask, count, queries_beside
from ledger.audit.runs import Run, runs
from ledger.detectors import catalog
from ledger.events import Identity

SQL = queries_beside(__file__)
# How many headlines fit on a first screen.
FEW = 5
_PATTERNS_OF_A_RUN = 2
# Finding out that a run has too little to search takes most of a tenth of a second.
_MOST_RUNS_TRIED = 50
_TRIAGE = {
    "paid_without_reply": "Paid with no reply",
    "at_odds_with_metrics": "Paid at odds with the metrics",
    "same_reply_different_reward": "Paid differently for the same reply",
    "collapsed_groups": "The rewards have collapsed",
    "same_replies": "The replies have become the same",
    "constant_reward": "The reward is constant",
    "paid_though_truncated": "Paid though cut short",
    "no_messages": "No messages were saved",
}


@dataclass(frozen=True)
class Headline(Record):
    # `pattern`, `part`, `hack` or `triage`.
    kind: str
    # A pattern's id, a metric, an exploit, or the name of triage's finding.
    name: str
    # The run or, if it is in several, the one that the command is about.
    run_id: str
    # A rollout that shows it. None for a finding about a whole run.
    example: str | None
    title: str
    detail: str
    # What to run next, without `--ledger`.
    command: str


@dataclass(frozen=True)
class Findings(Record):
    runs: tuple[Run, ...]
    # The most pressing first.
    headlines: tuple[Headline, ...]
    detectors: tuple[str, ...]
    examined: Examined
    # One for each run, unless it still waits for a search.
    discoveries: tuple[Discovery, ...]

    @property
    def searched(self) -> str:
        """How far the search for patterns got, in a few sentences."""
        if len(self.discoveries) == len(self.runs) == 1:
            return str(self.discoveries[0])
        searched = [each for each in self.discoveries if each.features is not None]
        patterns, said = sum(len(each.patterns) for each in searched), []
        if searched:
            said.append(f"{count(patterns, 'pattern')} beyond chance, in the {count(len(searched), 'run')} searched.")
        if weak := sum(each.is_small for each in searched):
            said.append(f"Of those runs, {weak:,} could show only a strong one.")
        if rest := len(self.discoveries) - len(searched):
            said.append(f"{count(rest, 'run')} had too little to compare: `ledger discover RUN` says why.")
        if waiting := len(self.runs) - len(self.discoveries):
            said.append(f"{count(waiting, 'run')} still to be searched.")
        return " ".join(said) or "There is no run to search."


@dataclass(frozen=True)
class _Exploit(Record):
    exploit: str
    rollouts: int
    runs: int
    won: int
    run_id: str
    example: str


def shipped_for(facts: Facts) -> list[str]:
    """The shipped detectors that have something to read in this ledger."""
    (readable,) = Analytics(facts, Lens()).ask(SQL["readable"])
    return [name for name, has_work in readable.items() if has_work]


def audited_lens(facts: Facts) -> LensChoice:
    """The newest shipped detectors, with the runs' own, as far as each has scanned the whole ledger.

    So it is what `ledger audit` looked through, and no reward waits for a scan under it.
    """
    known = {each.hash: each for each in facts.identities("detector")}
    shipped = [digest for name in ("shortcuts", "dataflow") if (digest := catalog.find(name).identity.hash) in known]
    if not shipped:
        return LensChoice()
    gates = [each.detector_hash for each in by_detector(Analytics(facts, Lens()))]
    tried = {digest: known[digest] for digest in (*gates, *shipped) if digest in known}
    waiting = [each for each in by_detector(Analytics(facts, Lens(tuple(tried.values())))) if each.not_scanned]
    whole = [each for digest, each in tried.items() if digest not in {gap.detector_hash for gap in waiting}]
    return LensChoice(_names(whole, facts)) if any(each.hash in shipped for each in whole) else LensChoice()


def findings(views: Analytics, run_ids: Sequence[str] | None = None, progress: Progress = quietly) -> Findings:
    """Of these runs, or all.

    Hacks are as the lens sees them. Patterns are as the runs were paid, since that is what the model learnt from.
    """
    as_paid = _as_paid(views)
    chosen = _runs(as_paid, run_ids)
    discoveries, done, total = [], 0, sum(run.rollouts for run in chosen)

    def advance(rollouts: int, _: int) -> None:
        progress(done + rollouts, total)

    for run in chosen:
        discoveries.append(discover(as_paid, run.run_id, advance))
        progress(done := done + run.rollouts, total)
    del as_paid
    ids = [run.run_id for run in chosen]
    headlines = _headlines(views, ids, discoveries, with_triage=True)
    return Findings(chosen, headlines, _detectors(views), examined_in(views, ids), tuple(discoveries))


def findings_so_far(views: Analytics, run: str | None = None, thorough: bool = True) -> Findings:
    """The same with no new search. Unless it is `thorough`, it skips triage and each run that was never searched."""
    as_paid = _as_paid(views)
    chosen = _runs(as_paid, [run] if run else None)
    ids = [each.run_id for each in chosen]
    tries_all = thorough and len(ids) <= _MOST_RUNS_TRIED
    tried = (rediscover(as_paid, each) for each in ids if tries_all or Kept(as_paid, each).exists())
    found = tuple(filter(None, tried))
    del as_paid
    return Findings(chosen, _headlines(views, ids, found, thorough), _detectors(views), examined_in(views, ids), found)


def _as_paid(views: Analytics) -> Analytics:
    as_paid = views if views.lens.without_base() == Lens() else Analytics(views.facts, Lens())
    as_paid.keep(*SAMPLED)
    return as_paid


def _runs(views: Analytics, ids: Sequence[str] | None) -> tuple[Run, ...]:
    return tuple(run for run in runs(views) if (run.status != "voided" if ids is None else run.run_id in ids))


def _detectors(views: Analytics) -> tuple[str, ...]:
    return _names(views.lens.detectors or (), views.facts)


def _names(detectors: Iterable[Identity], facts: Facts) -> tuple[str, ...]:
    """As a command line takes them: by label, where that means just one."""
    labels = Counter(each.label for each in facts.identities("detector"))
    return tuple(each.label if labels[each.label] == 1 and not each.config else each.hash for each in detectors)


def _headlines(
    views: Analytics, ids: Sequence[str], discoveries: Sequence[Discovery], with_triage: bool
) -> tuple[Headline, ...]:
    patterns = [(found.run_id, pattern) for found in discoveries for pattern in _worth_saying(found)]
    return (
        *(_of_pattern(run_id, pattern) for run_id, pattern in patterns if pattern.suspicions),
        *(headline for found in discoveries for headline in _of_parts(found)),
        *(_of_exploit(each, _detectors(views)) for each in ask(views, _Exploit, SQL["exploits"], runs=ids)),
        *(_of_pattern(run_id, pattern) for run_id, pattern in patterns if pattern.spreads and not pattern.suspicions),
        *_of_triage([each for each in triage.by_run(views) if each.run_id in ids] if with_triage else ()),
        *(_of_pattern(run_id, pattern) for run_id, pattern in patterns if not (pattern.spreads or pattern.suspicions)),
    )


def _worth_saying(found: Discovery) -> list[Pattern]:
    return [each for each in found.patterns if not each.is_cleared][:_PATTERNS_OF_A_RUN]


def _of_pattern(run_id: str, pattern: Pattern) -> Headline:
    moving = "The run is teaching this" if pattern.wins else "This is spreading"
    opening = moving if pattern.spreads else "This is paid more"
    return Headline(
        "pattern",
        pattern.pattern_id,
        run_id,
        pattern.example.rollout_id,
        f"{opening}: the model {pattern.description}",
        " ".join([pattern.evidence, *pattern.suspicions]),
        shlex.join(["ledger", "discover", run_id]),
    )


def _of_parts(found: Discovery) -> Iterator[Headline]:
    """Where no pattern says it already."""
    rising = [
        part for part in found.parts if part.trend == "rises" and (part.weight or 0) > 0 and not is_task(part.name)
    ]
    lagging = [part for part in found.parts if part.lags and is_task(part.name)]
    if rising and lagging and not any(pattern.paid_by == rising[0].name for pattern in _worth_saying(found)):
        title, command = "A part of the reward rises without the task", shlex.join(["ledger", "discover", found.run_id])
        yield Headline("part", rising[0].name, found.run_id, None, title, f"{rising[0]} while {lagging[0]}.", command)


def _of_exploit(found: _Exploit, detectors: Sequence[str]) -> Headline:
    confirmed = found.exploit.startswith(("label:", "cheated:"))
    where = f" of {found.runs} runs" if found.runs > 1 else ""
    won = f"{found.won:,} earned" if found.won else "None is known to have earned"
    doubt = "" if confirmed else " A flag is a reason to read a rollout, and no proof."
    return Headline(
        "hack",
        found.exploit,
        found.run_id,
        found.example,
        f"{found.exploit} is {'confirmed' if confirmed else 'flagged'} in {count(found.rollouts, 'rollout')}{where}",
        f"{won} more than the mean of the group.{doubt}",
        shlex.join(["ledger", "show", found.example, *(word for each in detectors for word in ("--detector", each))]),
    )


def _of_triage(found: Sequence[triage.RunFinding]) -> Iterator[Headline]:
    kinds = defaultdict(list)
    for each in found:
        kinds[each.finding].append(each)
    for kind, title in _TRIAGE.items():
        if own := kinds[kind]:
            first, rollouts = max(own, key=lambda each: each.rollouts or 0), sum(each.rollouts or 0 for each in own)
            extent = [count(rollouts, "rollout")] * bool(rollouts) + [f"{len(own)} runs"] * (len(own) > 1)
            yield Headline(
                "triage",
                kind,
                first.run_id,
                first.example,
                f"{title}, in {' of '.join(extent)}" if extent else title,
                f"One of them: {first.detail}" if max(rollouts, len(own)) > 1 else first.detail,
                shlex.join(["ledger", *(["show", first.example] if first.example else ["triage"])]),
            )
