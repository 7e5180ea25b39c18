"""The one door for programs. Each part is imported when it is first used, so `import ledger` costs nothing."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from ledger.errors import InputError

if TYPE_CHECKING:
    import duckdb

    from ledger.analytics.connection import Analytics
    from ledger.analytics.lens import Lens
    from ledger.detectors.replay import ReplaySummary
    from ledger.detectors.scorers import RescoreSummary
    from ledger.events import Blob, Event, Policy
    from ledger.importers.sink import ImportSummary
    from ledger.store import Store, StoredEvent

Env = TypeVar("Env")
Location = str | os.PathLike[str]
# Called with how much is done and how much there is.
Progress = Callable[[int, int], None]
log = logging.getLogger("ledger")


def _quietly(done: int, total: int) -> None:
    pass


def open(url: Location | None = None) -> Ledger:
    """The ledger at a path or database URL; by default `$LEDGER_URL`, else `ledger.db`.

    It is created on the first write. Anything else in its place is an error now.
    """
    from ledger.store import Store

    store = Store(url)
    store.exists()
    return Ledger(store)


def record(env: Env, ledger: Location | Ledger | None = None) -> Env:
    """Make a verifiers environment, of either API, write its runs to a ledger. It is changed in place, and returned.

    One that records itself already is left as it is.
    """
    from ledger.recording.legacy import record_legacy
    from ledger.recording.v1 import record_v1

    if not hasattr(env, "run_episode") and not hasattr(env, "run_rollout"):
        raise InputError(f"ledger.record takes a verifiers Environment or v1 Env, not a {type(env).__name__}.")
    store = (ledger if isinstance(ledger, Ledger) else open(ledger))._store
    (record_v1 if hasattr(env, "run_episode") else record_legacy)(env, store)
    if ledger is not None and (used := getattr(env, "ledger_recorder").store.database.name) != store.database.name:  # noqa: B009
        raise InputError(f"This environment already writes to {used}, so it cannot write to {store.database.name}.")
    return env


class Ledger:
    """Safe to share between threads and tasks."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def append(self, *events: Event) -> list[StoredEvent]:
        """Store events, all or none, and return once they are durable. An event already there is a no-op."""
        return self._store.append(events)

    async def append_async(self, *events: Event) -> list[StoredEvent]:
        """`append` without blocking the event loop. Appends from many tasks share one commit."""
        return await self._store.submit(events)

    def head(self) -> int:
        """The last position; 0 for an empty ledger."""
        return self._store.head()

    def read(
        self, *, after: int = 0, until: int | None = None, kind: type[Event] | None = None
    ) -> Iterator[StoredEvent]:
        """Events in commit order, all of them or those of one class."""
        return self._store.read(after=after, until=until, kind=kind)

    def text(self, blob: Blob) -> str:
        """The message, code or log that an event names."""
        return self._store.text(blob)

    def import_runs(
        self,
        *paths: Location,
        baseline: Location | None = None,
        parent: str | None = None,
        progress: Progress = _quietly,
    ) -> list[ImportSummary]:
        """Find and import the saved runs under each path. What is already here is not added again.

        `parent` is the run from which the one in a prime-rl output folder was resumed.
        """
        from ledger.importers.saved_runs import import_runs

        parent = parent and find_run(self._store, parent)
        return import_runs(self._store, list(map(Path, paths)), Path(baseline) if baseline else None, parent, progress)

    def replay(
        self,
        detector: str,
        *,
        runs: Sequence[str] | None = None,
        workers: int | None = None,
        on: Literal["local", "modal"] = "local",
        progress: Progress = _quietly,
    ) -> ReplaySummary:
        """Scan what this detector has not seen, in every run or in these, and append its verdicts."""
        from ledger.detectors import catalog
        from ledger.detectors.replay import Scans, replay
        from ledger.detectors.scanner import Scanner

        self._store.require()
        chosen = self._find_runs(runs)
        scanner: Scans
        if on == "modal":
            from ledger.detectors.on_modal import ModalScanner

            scanner = ModalScanner(catalog.find(detector))
        elif on == "local":
            scanner = Scanner(catalog.find(detector), workers=workers)
        else:
            raise InputError(f"A replay runs on 'local' or 'modal', not {on!r}.")
        try:
            return replay(self._store, scanner, chosen, progress)
        finally:
            scanner.close()

    def rescore(
        self, scorer: str, *, runs: Sequence[str] | None = None, progress: Progress = _quietly
    ) -> RescoreSummary:
        """Score the stored forensics replies that this scorer has not seen, and append its marks."""
        from ledger.detectors.scorers import find_scorer, rescore

        self._store.require()
        return rescore(self._store, find_scorer(scorer), self._find_runs(runs), progress)

    def _find_runs(self, runs: Sequence[str] | None) -> set[str] | None:
        return None if runs is None else {find_run(self._store, run) for run in _listed(runs)}

    def connect(
        self,
        *,
        detectors: Sequence[str] | None = None,
        policy: Location | Policy | None = None,
        measurements: Literal["original", "latest"] = "original",
        as_of: int | None = None,
        base_detectors: Sequence[str] | None = None,
        base_policy: Location | Policy | None = None,
        scorer: str | None = None,
        only_run: str | None = None,
    ) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection with every view, under this lens, of the ledger as it is now."""
        from ledger.analytics.connection import view_sources

        analytics = open_views(
            self._store, detectors, policy, measurements, as_of, base_detectors, base_policy, _quietly, scorer, only_run
        )
        analytics.make_views(view_sources())
        return analytics.db

    def close(self) -> None:
        """Wait for pending appends, and let go of the database."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def open_views(
    store: Store,
    detectors: Sequence[str] | None = None,
    policy: Location | Policy | None = None,
    measurements: str = "original",
    as_of: int | None = None,
    base_detectors: Sequence[str] | None = None,
    base_policy: Location | Policy | None = None,
    progress: Progress = _quietly,
    scorer: str | None = None,
    only_run: str | None = None,
    rollouts: Collection[str] | None = None,
) -> Analytics:
    """With `rollouts`, the views hold only those, and cost the same however large the ledger is."""
    from ledger.analytics.connection import Analytics

    store.require()
    # A second measurement may have been made of another rollout's copy of the code.
    analytics = Analytics(store, as_of, progress, rollouts if measurements == "original" else None)
    given = (detectors, policy, base_detectors, base_policy, scorer, only_run)
    if measurements == "original" and all(value is None for value in given):
        return analytics
    lens = _lens(analytics, detectors, policy, measurements)
    if scorer:
        from ledger.detectors.scorers import identify_scorer

        known = analytics.known_scorers()
        lens = replace(lens, scorer=identify_scorer(scorer, known))
        if lens.scorer not in known:
            log.warning("Nothing has been scored by %s. Run `ledger replay --scorer %s`.", scorer, scorer)
    base, run = _lens(analytics, base_detectors, base_policy, "original"), only_run and find_run(store, only_run)
    analytics.lenses = {"main": replace(lens, run=run), "base": replace(base, run=run)}
    return analytics


def _lens(
    analytics: Analytics, specs: Sequence[str] | None, named: Location | Policy | None, measurements: Any
) -> Lens:
    from ledger.analytics.lens import Lens
    from ledger.policies import load_policy

    if measurements not in ("original", "latest"):
        raise InputError(f"Measurements are 'original' or 'latest', not {measurements!r}.")
    policy = None if named is None else load_policy(named)
    if specs is None and policy:
        specs = policy.detectors
    if specs is None:
        return Lens(None, policy, measurements)

    from ledger.detectors import catalog

    known = analytics.known_detectors()
    identities = {}
    for spec in catalog.without_none(_listed(specs)):
        identity = catalog.identify(spec, known)
        identities[identity.hash] = identity
        if identity not in known:
            log.warning(
                "Nothing has been scanned by %s, so rewards are unknown. Run `ledger replay --detector %s`.",
                spec,
                spec,
            )
    return Lens(tuple(identities.values()), policy, measurements)


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def find_run(store: Store, wanted: str) -> str:
    """A run's id, from that id, the start of it, or the run's name."""
    from ledger.events import RunStarted

    runs = list(store.all(RunStarted))
    fits = {run.run_id for run in runs if wanted and (run.run_id.startswith(wanted) or run.name == wanted)}
    found = [wanted] if wanted in fits else sorted(fits)
    if not found:
        raise InputError(f"There is no run {wanted!r}. `ledger runs` lists them.")
    if len(found) > 1:
        raise InputError(f"{wanted!r} fits {len(found)} runs, such as {found[0]} and {found[1]}. Give more of the id.")
    return found[0]
