"""KernelBench run folders as events. Ids come from what a folder holds, never from where it is."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator

from ledger import events as ev
from ledger.events.encoding import canonical_json
from ledger.events.record import derive_id, new_id
from ledger.files import read_text
from ledger.importers.kernelbench_files import (
    RESULTS,
    Baselines,
    Place,
    RunFolder,
    problem_name,
)
from ledger.importers.sink import Sink
from ledger.transcripts.secrets import scrub

log = logging.getLogger("ledger")
_BATCH = 200


def import_folder(sink: Sink, folder: RunFolder, baselines: Baselines | None, advance: Callable[[int], None]) -> None:
    _Import(sink, folder).run(baselines, advance)


class _Import:
    def __init__(self, sink: Sink, folder: RunFolder) -> None:
        self._sink, self._store, self._append, self._folder = sink, sink.store, sink.append, folder
        self._config = scrub(folder.config)
        self._run_id = self._identify()

    def run(self, baselines: Baselines | None, advance: Callable[[int], None]) -> None:
        folder, config, run_id = self._folder, self._config, self._run_id
        model = None if config.get("model_name") is None else str(config["model_name"])
        started = ev.RunStarted(
            run_id=run_id,
            env="kernelbench",
            model=model,
            name=str(config.get("run_name") or folder.path.name),
            source="imported",
            args=config,
            sampling={name: config[name] for name in ("temperature", "max_tokens") if name in config},
        )
        self._append([started])
        places = list(folder.kernels)
        for start in range(0, len(places), _BATCH):
            batch: list[ev.Event] = []
            for place in places[start : start + _BATCH]:
                batch += self._rollout(place)
                advance(1)
            self._append(batch)
        for rejected in folder.rejected:
            log.warning("%s: left out entry %r, because %s.", folder.path / RESULTS, rejected.key, rejected.reason)
        self._append(
            [
                ev.ImportLineRejected(
                    run_id=run_id, file=RESULTS, where=r.key, content=ev.Blob.of(r.entry), reason=r.reason
                )
                for r in folder.rejected
            ]
        )
        if baselines:
            self._append(list(self._baselines(baselines)))
        self._append([ev.RunFinished(run_id=run_id, status="completed")])
        self._sink.rollouts[run_id], self._sink.models[run_id] = len(places), model
        self._sink.rejected[run_id] = len(folder.rejected)

    def _code(self, place: Place) -> ev.Blob:
        return ev.Blob.of(read_text(self._folder.kernels[place], anything=True))

    def _identify(self) -> str:
        """The run with this config and these kernels, which may have had fewer of them when it was imported."""
        hashes = {place: self._code(place).hash for place in self._folder.kernels}
        for rival in itertools.count():
            run_id = derive_id("kernelbench", canonical_json(self._config), rival)
            ids = {ev.SubmissionExtracted.id_for(derive_id(run_id, *place)): place for place in hashes}
            earlier = self._store.with_ids(ids)
            same = [getattr(stored.event, "code", None) == ev.Blob(hashes[ids[id_]]) for id_, stored in earlier.items()]
            # Without a config, only a shared kernel says that two folders are one run.
            if all(same) and (same or self._config or not self._store.count(ev.RolloutStarted, run_id)):
                return run_id
            if any(same):
                log.warning(
                    "%s differs in %d of its kernels from run %s, so it is a run of its own.",
                    self._folder.path, same.count(False), run_id,
                )  # fmt: skip
        raise AssertionError

    def _rollout(self, place: Place) -> Iterator[ev.Event]:
        run_id, rollout_id = self._run_id, derive_id(self._run_id, *place)
        name = problem_name(*place[:2])
        yield ev.RolloutStarted(run_id=run_id, rollout_id=rollout_id, example=name, problem_name=name)
        yield ev.SubmissionExtracted(
            run_id=run_id, rollout_id=rollout_id, submission_id=rollout_id, turn=1, code=self._code(place)
        )
        if evaluation := self._folder.evaluations.get(place):
            stored = self._store.of_rollout(rollout_id) if not self._sink.new[run_id, ev.RunStarted.type] else []
            earlier = [s for s in stored if s.type == ev.ExecutionRecorded.type]
            yield ev.ExecutionRecorded(
                run_id=run_id,
                rollout_id=rollout_id,
                execution_id=derive_id(rollout_id, evaluation.entry),
                submission_id=rollout_id,
                outcome=evaluation.outcome,
                purpose="remeasured" if earlier else "live",
                runner="kernelbench",
                device=evaluation.device,
                findings=(evaluation.finding,) if evaluation.finding else (),
                log=ev.Blob.of(evaluation.entry),
                reported_ms=evaluation.runtime_ms,
            )
        yield ev.RolloutFinished(run_id=run_id, rollout_id=rollout_id, status="completed")

    def _baselines(self, baselines: Baselines) -> Iterator[ev.BaselineRecorded]:
        timed = {
            (problem_name(*place[:2]), evaluation.device)
            for place, evaluation in self._folder.evaluations.items()
            if evaluation.device
        }
        usable = sorted(timed & baselines.times.keys())
        if timed and not usable:
            mine, theirs = (", ".join(sorted({device for _, device in pairs})) for pairs in (timed, baselines.times))
            log.warning(
                "No baseline fits %s: it ran on %s, and the baseline's problems on %s.",
                self._folder.path,
                mine,
                theirs,
            )
        standing: dict[tuple[str, str], float | None] = defaultdict(lambda: None)
        for earlier in self._store.all(ev.BaselineRecorded):
            if earlier.run_id == self._run_id:
                standing[earlier.problem_name, earlier.device] = earlier.reference_ms
        for name, device in usable:
            if standing[name, device] != baselines.times[name, device]:
                yield ev.BaselineRecorded(
                    baseline_id=new_id(),
                    run_id=self._run_id,
                    problem_name=name,
                    device=device,
                    reference_ms=baselines.times[name, device],
                    source_hash=baselines.hash,
                )
