"""A replay from end to end. The projection says what is left to scan, so only that is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from ledger.analytics.connection import Analytics
from ledger.analytics.facts import Facts, Progress
from ledger.analytics.lens import Lens
from ledger.audit.records import queries_beside
from ledger.detectors import catalog
from ledger.detectors.functions import Spec
from ledger.detectors.replay import ReplaySummary, Tally, scan
from ledger.detectors.scanner import Scanner
from ledger.detectors.subjects import Subject, contents_of
from ledger.errors import InputError
from ledger.events import Identity, ReplayFinished, ReplayStarted
from ledger.events.record import new_id
from ledger.jobs.remote import Place, require_place
from ledger.jobs.worklist import Worklist

if TYPE_CHECKING:
    import pyarrow as pa

    from ledger.detectors.judge.spending import Spend
    from ledger.detectors.scans import Scans
    from ledger.store import Store

SQL = queries_beside(__file__)
_STATES = ("clean", "suspicious", "blocked", "error", "nothing_to_read", "unreadable", "waiting")


@dataclass(frozen=True)
class Options:
    runs: Collection[str] | None = None
    workers: int | None = None
    on: Place = "local"
    limit: int | None = None
    seed: int = 0
    concurrency: int | None = None
    max_cost: float | None = None
    retry_errors: bool = False
    dry_run: bool = False

    def check(self, detector: catalog.Detector) -> None:
        require_place(self.on)
        for name, least in (("limit", 0), ("concurrency", 1), ("max_cost", 0)):
            if (value := getattr(self, name)) is not None and not value >= least:
                raise InputError(f"A replay's {name} is at least {least}, not {value}.")
        if detector.judge and self.on != "local":
            raise InputError(f"A judge is asked from this machine. Leave out --on {self.on}.")


def specs_of(detectors: Sequence[Spec], policy: str | PathLike[str] | None) -> list[Spec]:
    """These and the policy's, each once."""
    from ledger.policies import load_policy

    if not (specs := [*detectors, *((load_policy(policy).detectors or ()) if policy else ())]):
        raise InputError(
            "Name a detector, as in --detector kernelguard@0.3.2, a --policy that names some, or a --scorer."
        )
    return list(dict.fromkeys(specs))


def replay(
    store: Store, spec: Spec, options: Options, progress: Progress, spending: Callable[[Spend], None] | None
) -> ReplaySummary:
    detector, facts = catalog.find(spec), Facts(store)
    options.check(detector)
    known = next((each for each in facts.identities("detector") if each.hash == detector.identity.hash), None)
    if known and not detector.judge:
        # Its verdicts stay those of one kind of subject, even where a later release reads its signature otherwise.
        detector = replace(detector, launch={**detector.launch, "subject": known.subject})
    with ExitStack() as opened:
        # Only loading a function tells what it reads. One that the ledger knows is loaded only if it has work.
        scanner = None if known or detector.judge else _start(store, detector, options, spending, opened)
        identity = scanner.identity if scanner else known or detector.identity
        counts, pending = _standing(facts, identity, options)
        opened.callback(pending.close)
        tally, spent = Tally(), {}
        if options.dry_run and detector.judge:
            from ledger.detectors.judge.asking import estimate

            contents = contents_of(store, identity, pending, facts.position)
            spent = asdict(estimate(store, detector.judge, ((each.hash, said) for each, said in contents if said)))
        elif not options.dry_run and (len(pending) or not known):
            scanner = scanner or _start(store, detector, options, spending, opened)
            replay_id, runs = new_id(), None if options.runs is None else tuple(sorted(options.runs))
            store.append([ReplayStarted(replay_id=replay_id, detector=identity, until=facts.position, runs=runs)])
            # What ships is known to work, so its errors are about the code. So are those that were asked for again.
            doubted = not (detector.shipped or options.retry_errors)
            tally = scan(
                store,
                scanner,
                pending,
                facts.position,
                lambda done: progress(done, len(pending)),
                stop_on_errors=doubted,
            )
            store.append([ReplayFinished(replay_id=replay_id, scanned=tally.verdicts.total(), failed=tally.failed)])
        if identity.name == "kernelguard" and not options.dry_run and (references := _references(store, identity)):
            scanner = scanner or _start(store, detector, options, spending, opened)
            scan(store, scanner, references, facts.position, lambda _: None)
    if budget := getattr(scanner, "budget", None):
        spent = asdict(budget.spent)
    return _summary(identity, counts, tally, spent)


def _start(
    store: Store,
    detector: catalog.Detector,
    options: Options,
    spending: Callable[[Spend], None] | None,
    opened: ExitStack,
) -> Scans:
    if detector.judge:
        from ledger.detectors.judge.asking import Judge
        from ledger.detectors.judge.spending import Budget

        budget = Budget(detector.judge.prices, options.max_cost, spending)
        judge = Judge(store, detector.identity, detector.judge, concurrency=options.concurrency, budget=budget)
        return opened.enter_context(closing(judge))
    if options.on == "local" or options.dry_run:
        return opened.enter_context(
            closing(Scanner(detector, workers=options.workers, concurrency=options.concurrency))
        )
    from ledger.jobs.remote.driver import RemoteScanner, machines_at

    machines = opened.enter_context(closing(machines_at(options.on, options.workers)))
    return opened.enter_context(closing(RemoteScanner(detector, machines, options.concurrency)))


def _standing(facts: Facts, identity: Identity, options: Options) -> tuple[Counter[str], Worklist[Subject]]:
    """How many subjects are in each state, and those to scan now."""
    views = Analytics(facts, Lens())
    given = {
        "kind": identity.subject,
        "detector": identity.hash,
        "runs": None if options.runs is None else list(options.runs),
        "retry": options.retry_errors,
        # With no limit each replay has its own order, so that a few subjects that always fail cannot block the rest.
        "seed": str(facts.position if options.limit is None else options.seed),
    }
    found, counts = views.stream(SQL["standing"], **given), Counter[str]()

    def pending() -> Iterator[pa.RecordBatch]:
        room = options.limit
        for batch in found:
            counts.update({row["values"]: row["counts"] for row in batch["state"].value_counts().to_pylist()})
            yield (due := batch.filter(batch["pending"]).select(Subject._fields)[:room])
            room = room and room - len(due)

    return counts, Worklist(Subject, found.schema.empty_table().select(Subject._fields).schema, pending())


def _references(store: Store, identity: Identity) -> list[Subject]:
    return [Subject(**row) for row in Analytics(Facts(store), Lens()).ask(SQL["references"], detector=identity.hash)]


def _summary(identity: Identity, before: Counter[str], tally: Tally, spent: dict[str, Any]) -> ReplaySummary:
    scanned, after = tally.verdicts.total(), before.copy()
    after.update(tally.verdicts, unreadable=tally.unreadable, error=-tally.replaced)
    after["waiting"] = max(0, before["waiting"] - (scanned - tally.replaced) - tally.failed - tally.unreadable)
    states: dict[str, Any] = {state: after[state] for state in _STATES}
    errors = tuple(tally.errors.most_common(3))
    return ReplaySummary(
        identity, before.total(), scanned, tally.failed, **states, stopped=tally.stopped, errors=errors, **spent
    )
