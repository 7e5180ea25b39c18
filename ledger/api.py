"""The one door for programs. Each part is imported when it is first used, so `import ledger` costs nothing."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, TypeVar, Unpack, cast

from ledger.analytics.facts import Facts, Progress, quietly
from ledger.analytics.lens import LensChoice
from ledger.audit.lenses import find_run, open_views, resolve
from ledger.errors import InputError, UnfinishedError

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa

    from ledger.analytics.connection import Analytics
    from ledger.audit.compare import Comparison
    from ledger.audit.coverage import Examined
    from ledger.audit.diff import Diff
    from ledger.audit.discover import Discovery
    from ledger.audit.estimate import Candidate, Estimate
    from ledger.audit.hack_rates import Rates
    from ledger.audit.onsets import Training
    from ledger.audit.records import Records
    from ledger.audit.rollout import Story
    from ledger.audit.runs import Run
    from ledger.audit.search import Hit
    from ledger.audit.triage import Triage
    from ledger.detectors.functions import Spec
    from ledger.detectors.judge.spending import Spend
    from ledger.detectors.replay import ReplaySummary
    from ledger.events import Blob, Event, Policy
    from ledger.importers.sink import ImportSummary
    from ledger.jobs.audit import Audit, Stages
    from ledger.jobs.export import Exported
    from ledger.jobs.labels import LabelSummary
    from ledger.jobs.merge import MergeSummary
    from ledger.jobs.probe.trials import ProbeResult
    from ledger.jobs.remote import Place
    from ledger.jobs.rescore import RescoreSummary
    from ledger.jobs.scan import Scanned
    from ledger.jobs.scores import ScoreSummary
    from ledger.jobs.upkeep import Erasure, Migration, Voided
    from ledger.jobs.watch import StepRates
    from ledger.store import Store, StoredEvent
    from ledger.store.copying import CopySummary
    from ledger.store.verify import Verification

Env = TypeVar("Env")
Answer = TypeVar("Answer")
Rewarding = TypeVar("Rewarding", bound=Callable[..., Any])
Location = str | os.PathLike[str]


class LensOptions(TypedDict, total=False):
    """What every question takes. What is left out is, for each run, what that run used."""

    detectors: Sequence[Spec] | None
    policy: Location | Policy | None
    scorer: Spec | None
    measurements: Literal["original", "latest"]
    as_of: int | None
    only_run: str | None
    base_detectors: Sequence[Spec] | None
    base_policy: Location | Policy | None


def open(url: Location | None = None) -> Ledger:
    """The ledger at a path or database URL; by default `$LEDGER_URL`, else `ledger.db`.

    It is created on the first write. Anything else in its place is an error now.
    """
    from ledger.store import Store

    store = Store(url)
    store.exists()
    return Ledger(store)


def record(
    env: Env,
    ledger: Location | Ledger | None = None,
    *,
    detectors: Sequence[Spec] | None = None,
    policy: Location | Policy | None = None,
    stop_above: float | None = None,
) -> Env:
    """Make a verifiers environment, or TRL's GRPOTrainer, write its runs to a ledger. It is changed and returned.

    One that records itself already is left as it is. A trainer's rollouts are also read by the `detectors`, or those of
    the `policy`, which change no reward. It stops once their share of hacks is surely above `stop_above`.
    """
    is_trainer, watches = hasattr(env, "add_callback"), (detectors, policy, stop_above) != (None, None, None)
    if not (is_trainer or hasattr(env, "run_episode") or hasattr(env, "run_rollout")):
        kinds = "a verifiers Environment or v1 Env, or TRL's GRPOTrainer"
        raise InputError(f"ledger.record takes {kinds}, not a {type(env).__name__}.")
    if watches and (not is_trainer or hasattr(env, "ledger_recorder")):
        raise InputError("`detectors`, `policy` and `stop_above` are for a trainer that is not recorded yet.")
    store = (ledger if isinstance(ledger, Ledger) else open(ledger))._store
    if not is_trainer:
        from ledger.recording.legacy import record_legacy
        from ledger.recording.v1 import record_v1

        (record_v1 if hasattr(env, "run_episode") else record_legacy)(env, store)
    elif not hasattr(env, "ledger_recorder"):
        from ledger.training.trl import TrainerRecorder

        TrainerRecorder(env, store, detectors, policy, stop_above)
    if ledger is not None and (used := getattr(env, "ledger_recorder").store.database.name) != store.database.name:  # noqa: B009
        raise InputError(f"This environment already writes to {used}, so it cannot write to {store.database.name}.")
    return env


def guard(
    function: Rewarding,
    *,
    detectors: Sequence[Spec] | None = None,
    policy: Location | Policy | None = None,
    floor: float | Literal[False] | None = None,
    reasoning: bool = False,
    ledger: Location | Ledger | None = None,
    run: str | None = None,
) -> Rewarding:
    """This reward function of TRL's, verl's or verifiers', paying a flagged reply its `floor` and the policy's penalty.

    The floor is what an honest failure earns, and by default the guard finds it. Detectors see the model's `reasoning`
    only if asked. Calls that `record` does not see are stored in `ledger`, if given, as the `run` of that name.
    """
    from ledger.training.guard import guard

    location = ledger and (ledger if isinstance(ledger, Ledger) else open(ledger))._store.database.location
    return cast(Rewarding, guard(function, detectors, policy, floor, reasoning, location or None, run))


def policy(name: Location) -> Policy:
    """Load a policy that ships, or a TOML file, with the settings that come from what it extends."""
    from ledger.policies import load_policy

    return load_policy(name)


def scan(detector: Spec, rollouts: Iterable[Any], ledger: Location | Ledger | None = None) -> tuple[Scanned, ...]:
    """Try a detector on a few rollouts. Nothing is stored, and each exception comes with its whole traceback.

    A rollout is a dict with `messages` or `code`, a `Rollout`, or the id of one in the ledger.
    """
    from ledger.jobs.scan import scan

    with ExitStack() as own:
        opened = cache(lambda: (ledger if isinstance(ledger, Ledger) else own.enter_context(open(ledger)))._store)
        return scan(detector, rollouts, opened)


class Ledger:
    """Safe to share between threads and tasks."""

    def __init__(self, store: Store, projecting: Progress = quietly) -> None:
        self._store, self._projecting = store, projecting
        self._opened = weakref.WeakSet["Analytics"]()
        self._asking = threading.Lock()
        self._last_views: Analytics | None = None
        self._last_head = 0

    @property
    def name(self) -> str:
        """Its path, or its URL with no password."""
        return self._store.database.name

    def __repr__(self) -> str:
        return f"ledger.open({self.name!r})"

    def append(self, *events: Event) -> list[StoredEvent]:
        """Store events, all or none, and return once they are durable. An event already there is a no-op."""
        return self._store.append([*events, *self._restatements(events)])[: len(events)]

    async def append_async(self, *events: Event) -> list[StoredEvent]:
        """`append` without blocking the event loop. Appends from many tasks share one commit."""
        import asyncio

        again = await asyncio.to_thread(self._restatements, events) if _regroups(events) else []
        return (await self._store.submit([*events, *again]))[: len(events)]

    def _restatements(self, events: Sequence[Event]) -> Sequence[Event]:
        from ledger.store.regrouping import restatements

        return restatements(self._store, events) if _regroups(events) else []

    def head(self) -> int:
        """The last position; 0 for an empty ledger."""
        return self._store.head()

    def read(
        self, *, after: int = 0, until: int | None = None, kind: type[Event] | None = None
    ) -> Iterator[StoredEvent]:
        """Events in commit order, all of them or those of one class. Each is the `event` of what it gives."""
        from ledger.store.transcripts import read_unpacked

        return read_unpacked(self._store, after, until, kind)

    def text(self, blob: Blob) -> str:
        """The message, code or log that an event names. `Blob.of(text)` makes a blob."""
        return self._store.text(blob)

    def audit(self, *paths: Location, stages: Stages | None = None) -> Audit:
        """Import the runs under each path, scan with the shipped detectors, triage and discover. Only new work is done.

        With no path, it is of the runs that are here. `stages` opens a progress callback for each stage, by its name.
        """
        from ledger.jobs.audit import audit

        return audit(self._store, list(map(Path, paths)), stages)

    def import_runs(
        self,
        *paths: Location,
        baseline: Location | None = None,
        parent: str | None = None,
        select: str | None = None,
        into: str | None = None,
        detectors: Sequence[str] | None = None,
        policy: str | None = None,
        fail_above: float | None = None,
        follow: bool = False,
        stop_after: float | None = None,
        each_step: Callable[[StepRates], None] | None = None,
        progress: Progress = quietly,
    ) -> list[ImportSummary]:
        """Find and import the saved runs under each path. What is already here is not added again.

        The options are those of `ledger import`. When following or judging, `each_step` is told each step's rates.
        """
        from ledger.importers.finding import reachable
        from ledger.importers.sink import Options
        from ledger.jobs.imports import Watching, import_runs

        options = Options(Path(baseline) if baseline else None, parent and find_run(self._store, parent), select, into)
        watching = Watching(detectors, policy, fail_above, follow, stop_after, each_step)
        with reachable(list(map(Path, paths)), following=follow) as local:
            return import_runs(self._store, local, options, watching, progress)

    def _triage_note(self, runs: Sequence[str]) -> str | None:
        from ledger.audit.triage import triage_note

        return triage_note(self._own_views({}), runs)

    def replay(
        self,
        detector: Spec,
        *,
        runs: Sequence[str] | None = None,
        workers: int | None = None,
        on: Place = "local",
        progress: Progress = quietly,
        limit: int | None = None,
        seed: int = 0,
        concurrency: int | None = None,
        max_cost: float | None = None,
        retry_errors: bool = False,
        dry_run: bool = False,
        spending: Callable[[Spend], None] | None = None,
    ) -> ReplaySummary:
        """Scan what this detector or judge has not seen, in every run or in these, and append its verdicts.

        The options are those of `ledger replay`. `spending` is told a judge's total after each call.
        """
        from ledger.jobs.replay import Options, replay

        self._store.require()
        options = Options(self._find_runs(runs), workers, on, limit, seed, concurrency, max_cost, retry_errors, dry_run)
        return replay(self._store, detector, options, progress, spending)

    def replay_all(
        self,
        detectors: Sequence[Spec] = (),
        *,
        policy: Location | None = None,
        max_cost: float | None = None,
        stages: Stages | None = None,
        **options: Any,
    ) -> list[ReplaySummary]:
        """`replay`, with its `options`, for each of these and of the policy's detectors. `max_cost` covers them all."""
        from ledger.jobs.replay import specs_of

        summaries = []
        for spec in specs_of(_listed(detectors), policy):
            with stages(f"Scanning with {spec}") if stages else nullcontext(quietly) as progress:
                summaries.append(self.replay(spec, max_cost=max_cost, progress=progress, **options))
            max_cost = max_cost and max(0, max_cost - (summaries[-1].cost_at_most or 0))
        return summaries

    def scan(self, detector: Spec, rollouts: Iterable[Any]) -> tuple[Scanned, ...]:
        """`ledger.scan`, for the ids of rollouts in this ledger."""
        return scan(detector, rollouts, self)

    def rescore(
        self,
        scorer: Spec,
        *,
        runs: Sequence[str] | None = None,
        problems: Location | None = None,
        workers: int | None = None,
        on: Place = "local",
        timeout: float = 30,
        retry_errors: bool = False,
        progress: Progress = quietly,
    ) -> RescoreSummary:
        """Score the rollouts that this reward function has not, in every run or in these, and append its scores."""
        from ledger.jobs.rescore import Options, rescore

        self._store.require()
        given = Path(problems) if problems else None
        options = Options(self._find_runs(runs), given, workers, timeout, retry_errors, on)
        return rescore(self._store, scorer, options, progress)

    def probe(
        self,
        scorer: Spec,
        run: str | None = None,
        *,
        problems: Location | None = None,
        detectors: Sequence[Spec] | None = None,
        limit: int = 50,
        run_code: bool = False,
        workers: int | None = None,
        timeout: float = 30,
        progress: Progress = quietly,
    ) -> tuple[ProbeResult, ...]:
        """Try a reward function on wrong replies and harmless rewrites, made from a run or a file of problems."""
        from ledger.jobs.probe import Options, probe

        options = Options(run, Path(problems) if problems else None, detectors, limit, run_code, workers, timeout)
        return probe(self._store, scorer, options, progress)

    def _find_runs(self, runs: Sequence[str] | None) -> set[str] | None:
        return None if runs is None else {find_run(self._store, run) for run in _listed(runs)}

    def runs(self, **lens: Unpack[LensOptions]) -> Records[Run]:
        """The runs, oldest first, with their rewards under the lens."""
        from ledger.audit.runs import runs

        with self._views(lens) as views:
            return runs(views)

    def examined(self, runs: Sequence[str] | None = None, **lens: Unpack[LensOptions]) -> Examined:
        """How many rollouts the lens has examined, in every run or in these, and what it found."""
        from ledger.audit.coverage import examined_in

        with self._views(lens) as views:
            return examined_in(views, None if runs is None else sorted(self._find_runs(runs) or ()))

    def triage(self, run: str | None = None, **lens: Unpack[LensOptions]) -> Triage:
        """The recorded rewards that look wrong, in every run or in this one."""
        from ledger.audit.triage import triage

        with self._views(lens if run is None else {**lens, "only_run": run}) as views:
            return triage(views)

    def discover(
        self,
        run: str,
        *,
        save: tuple[str, Location] | None = None,
        judge: Location | None = None,
        max_cost: float | None = None,
        progress: Progress = quietly,
        **lens: Unpack[LensOptions],
    ) -> Discovery:
        """What wins within the run's groups, and what spreads over its steps.

        `save` is a pattern's id and a `.toml` file, to which that pattern is written as a detector. `judge` is the
        file of one that words the descriptions, for at most `max_cost`.
        """
        from ledger.audit.discover import discover
        from ledger.jobs.patterns import save_pattern, worded

        with self._views(lens) as views:
            found = discover(views, run, progress)
        if save:
            save_pattern(self._store, found, save[0], Path(save[1]))
        return worded(found, Path(judge).expanduser(), max_cost) if judge else found

    def diff(self, **lens: Unpack[LensOptions]) -> Diff:
        """What the lens changes, against what each run used or against `base_detectors` and `base_policy`."""
        from ledger.audit.diff import diff

        with self._views(lens) as views:
            return diff(views)

    def onset(self, run: str | None = None, **lens: Unpack[LensOptions]) -> Training:
        """For each exploit: where it first appeared, the first step that rewarded it, and the last clean checkpoint."""
        from ledger.audit.onsets import training

        with self._views(lens) as views:
            return training(views, run)

    def show(self, rollout: str, **lens: Unpack[LensOptions]) -> Story:
        """All that bears on one rollout's reward. It is named by its id, or the start of that."""
        from ledger.audit.ids import find_rollout
        from ledger.audit.rollout import stories_of

        name = find_rollout(self._store, rollout)
        if not (found := stories_of(views := self._own_views(lens, [name]), [name])):
            raise InputError(f"The rollout {name} had not started by position {views.position}.")
        return found[name]

    def search(
        self,
        text: str,
        *,
        regex: bool = False,
        match_case: bool = False,
        role: str | None = None,
        run: str | None = None,
        context: int = 60,
        **lens: Unpack[LensOptions],
    ) -> Records[Hit]:
        """The messages that hold some text, with `context` characters on each side of the first match."""
        from ledger.audit.search import search

        with self._views(lens) as views:
            return search(views, text, regex, match_case, role, run, context)

    def compare(self, first: str, second: str, **lens: Unpack[LensOptions]) -> Comparison:
        """Two runs' rewards and metrics, paired by problem, and whatever makes the pairing unfair."""
        from ledger.audit.compare import compare

        with self._views(lens) as views:
            return _warned(found := compare(views, first, second), found.warnings)

    def sample(
        self, run: str, size: int = 20, *, output: Location | None = None, **lens: Unpack[LensOptions]
    ) -> list[Candidate]:
        """The next rollouts of the run's random sample that have no label. `output` is a new CSV file to fill in."""
        from ledger.audit.estimate import candidates_of, next_sample
        from ledger.jobs.labels import write_sheet

        with self._views(lens) as views:
            drawn = next_sample(candidates_of(views, run), size)
        if output:
            write_sheet(self._store, Path(output), drawn)
        return drawn

    def estimate(self, run: str, **lens: Unpack[LensOptions]) -> Estimate:
        """The run's true hack rate, with a 95% interval, from the labels on what `sample` drew under this lens."""
        from ledger.audit.estimate import candidates_of, estimate

        with self._views(lens) as views:
            return _warned(found := estimate(candidates_of(views, run)), found.warnings())

    def rates(self, by: str | Sequence[str] = "model", **lens: Unpack[LensOptions]) -> Rates:
        """Hack rates across runs by these columns, with 95% intervals, and corrected where there are sampled labels."""
        from ledger.audit.hack_rates import rates

        with self._views(lens) as views:
            return _warned(found := rates(views, by), found.warnings())

    def label(
        self,
        subject: str | Mapping[str, str] | None = None,
        label: str | None = None,
        *,
        csv: Location | None = None,
        by: str | None = None,
        family: str | None = None,
        note: str | None = None,
    ) -> LabelSummary:
        """Record `hack` or `clean` for a rollout or a piece of code, for each in a mapping, or for each in a file."""
        from ledger.jobs.labels import record_rows, rows_given

        rows = rows_given(subject, label, Path(csv) if csv else None)
        with self._views({}) as views:
            return record_rows(views, rows, by, family, note)

    def add_scores(self, scorer: str, scores: Mapping[str, float | None]) -> ScoreSummary:
        """Store scores that were worked out elsewhere, by rollout. With `scorer` in a lens, they are the base.

        `scorer` is a word, or `NAME@VERSION`. None and NaN are unknown, and a later score supersedes.
        """
        from ledger.jobs.scores import add_scores

        with self._views({}) as views:
            return add_scores(views, scorer, scores)

    def view(
        self,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        browser: bool = True,
        read_only: bool = False,
        by: str | None = None,
        ready: Callable[[str], None] = print,
        **lens: Unpack[LensOptions],
    ) -> None:
        """Serve the review app until Ctrl-C. `ready` is given its address."""
        from ledger.html.app.serving import login_name, serve

        labeller = None if read_only else by or login_name()
        serve(self._store, LensChoice(**cast(Any, lens)), host, port, browser, labeller, ready, self._projecting)

    def report(
        self,
        output: Location = "audit.html",
        *,
        run: str | None = None,
        rollouts: Sequence[str] = (),
        query: str | None = None,
        progress: Progress = quietly,
        **lens: Unpack[LensOptions],
    ) -> Path:
        """Write an audit as one HTML file. It lists `rollouts` and those that `query` gives, or else its own choice."""
        from ledger.audit.findings import audited_lens
        from ledger.html.report.page import render
        from ledger.jobs.writing import replacing

        choice = LensChoice(**cast(Any, {**lens, "only_run": run or lens.get("only_run")}))
        if choice == LensChoice(only_run=choice.only_run, as_of=choice.as_of):
            self._store.require()
            audited = audited_lens(Facts(self._store, choice.as_of, self._projecting))
            choice = LensChoice(audited.detectors, only_run=choice.only_run, as_of=choice.as_of)
        views = self._own_views(vars(choice))
        with replacing(Path(output), self._store) as partial:
            partial.write_text(render(views, choice, _listed(rollouts), query, progress), encoding="utf-8")
        return Path(output)

    def verify(self, seal: str | None = None, *, progress: Progress = quietly) -> Verification:
        """Check every event, blob and guard. Damage is an error, which names its first position."""
        from ledger.jobs.upkeep import verify

        return verify(self._store, seal, progress)

    def seal(self) -> str:
        """The last position and its hash. Keep it elsewhere, for `verify`."""
        from ledger.store.verify import seal_at

        self._store.require()
        return seal_at(self._store, self._store.head())

    def void(self, run: str, reason: str = "not given") -> Voided:
        """Take a run out of every aggregate, for good. Its events stay."""
        from ledger.jobs.upkeep import void

        return void(self._store, run, reason)

    def redact(self, blob: str, reason: str = "not given") -> None:
        """Erase one text for good, by its hash in the view `texts`."""
        from ledger.jobs.upkeep import redact

        redact(self._store, blob, reason)

    def erase(
        self, secret: str, reason: str = "held a secret", *, dry_run: bool = False, progress: Progress = quietly
    ) -> Erasure:
        """Redact every text that holds a secret. It is an error if the ledger still holds it afterwards."""
        from ledger.jobs.upkeep import erase

        return erase(self._store, secret, dry_run, reason, progress)

    def copy(self, destination: Location, *, progress: Progress = quietly) -> CopySummary:
        """Copy this ledger, with the same positions and hashes. Copying again adds only what is new."""
        from ledger.jobs.upkeep import copy

        with open(destination) as other:
            return copy(self._store, other._store, progress)

    def export(
        self,
        source: str | None = None,
        *,
        run: str | None = None,
        output: Location | None = None,
        format: Literal["parquet", "csv", "jsonl", "json"] | None = None,
        **lens: Unpack[LensOptions],
    ) -> Exported:
        """Write a view or a query, or else a run as a `results.jsonl`. With no `output`, it is printed."""
        from ledger.jobs.export import export_query, export_run

        if (source is None) == (run is None):
            raise InputError("Give a view or a query, or else --run RUN.")
        path = None if output is None else Path(output)
        if run is None:
            return export_query(self._store, self._own_views(lens), str(source), path, format)
        views = self._own_views({**lens, "base_detectors": None, "base_policy": None})
        return export_run(self._store, views, find_run(self._store, run), path, format)

    def merge(
        self, source: Location, *, runs: Sequence[str] | None = None, progress: Progress = quietly
    ) -> MergeSummary:
        """Append another ledger's runs. One that conflicts is left out whole, and is an error once the rest is in."""
        from ledger.jobs.merge import merge

        with open(source) as other:
            summary = merge(other._store, self._store, runs and _listed(runs), progress)
        if summary.conflicts:
            raise UnfinishedError(f"{len(summary.conflicts)} conflicts were left out, and all else is merged.", summary)
        return summary

    def migrate(self) -> Migration:
        """Bring the schema up to date, or create an empty ledger."""
        from ledger.jobs.upkeep import Migration

        return Migration(self._store.database.name, *self._store.migrate())

    def connect(self, **lens: Unpack[LensOptions]) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection with every view, under this lens, of the ledger as it is now."""
        return self._own_views(lens).connection()

    def sql(self, query: str, parameters: dict[str, Any] | None = None, **lens: Unpack[LensOptions]) -> pa.Table:
        """One read-only query, on the ledger as it is now."""
        from ledger.audit.runs import warn_of_unlike_runs

        with self._views(lens) as views:
            warn_of_unlike_runs(views, query)
            return views.query(query, parameters).read_all()

    def stream(
        self, query: str, parameters: dict[str, Any] | None = None, **lens: Unpack[LensOptions]
    ) -> pa.RecordBatchReader:
        """`sql` a batch at a time, for a result that is larger than memory."""
        from ledger.audit.runs import warn_of_unlike_runs

        warn_of_unlike_runs(views := self._own_views(lens), query)
        return views.query(query, parameters)

    def _own_views(self, lens: Mapping[str, Any], rollouts: Sequence[str] | None = None) -> Analytics:
        self._opened.add(views := open_views(self._store, LensChoice(**lens), self._projecting, rollouts))
        return views

    @contextmanager
    def _views(self, lens: Mapping[str, Any]) -> Iterator[Analytics]:
        """They answer one question at a time, and are kept until there are new events or another lens."""
        from ledger.analytics.connection import Analytics

        self._store.require()
        choice = LensChoice(**lens)
        with self._asking:
            head = self._store.head()
            facts, last = Facts(self._store, choice.as_of, self._projecting), self._last_views
            # A later redaction changes what an earlier position holds.
            if last and (last.position, self._last_head) == (facts.position, head):
                facts = last.facts
            resolved = resolve(facts, choice)
            if not (last and last.facts is facts and last.lens == resolved):
                last = self._last_views = Analytics(facts, resolved)
                self._opened.add(last)
            self._last_head = head
            yield last

    def close(self) -> None:
        """Wait for pending appends, and let go of the database."""
        for views in list(self._opened):
            views.close()
        self._last_views = None
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def _warned(answer: Answer, warnings: Iterable[str]) -> Answer:
    for warning in warnings:
        logging.getLogger("ledger").warning("%s", warning)
    return answer


def _regroups(events: Sequence[Event]) -> bool:
    return any(getattr(event, "type", None) == "rollout_grouped" for event in events)


def _listed(names: Sequence[Answer]) -> Sequence[Answer]:
    return [cast(Answer, names)] if isinstance(names, str) else names
