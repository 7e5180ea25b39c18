"""A scorer in worker processes, where a hang or a crash costs only the rollout that caused it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from ledger.detectors.functions import Function
from ledger.errors import InputError
from ledger.events import RunStarted
from ledger.files import scratch_folder
from ledger.parallel import WorkerDied, Workers, cores, in_threads
from ledger.scorers.calling import lacking
from ledger.scorers.catalog import module_of_env
from ledger.scorers.samples import Sample, Score
from ledger.scorers.worker import Description, Loaded

T = TypeVar("T")


def env_args_for(scorer: Function, run: RunStarted) -> Mapping[str, Any]:
    """An environment is loaded as the run loaded it, if it is the run's own."""
    module = scorer.launch.get("module") or Path(scorer.launch.get("path", "")).stem
    is_environment = scorer.launch["function"] in ("__name__", "load_environment")
    return run.args if is_environment and module == module_of_env(run.env) else {}


class Pool:
    def __init__(self, scorer: Function, env_args: Mapping[str, Any], workers: int | None, seconds: float) -> None:
        if not seconds > 0 or (workers is not None and workers < 1):
            raise InputError("A scorer needs at least one worker, and a timeout of more than 0 seconds.")
        self._label, self._count, self._seconds = scorer.identity.label, workers or cores(), seconds
        self._scratch = ExitStack()
        folder = self._scratch.enter_context(scratch_folder(outlasts_children=True))
        start = partial(Loaded, scorer.launch, dict(env_args), str(folder / "ledger.db"))
        self._workers = Workers(start, self._count)

    @cached_property
    def description(self) -> Description:
        found: Description = self._loaded("description")
        return found

    def problems(self, most: int) -> list[Sample]:
        return list(self._loaded("problems", most))

    def lacking(self, sample: Sample) -> list[str]:
        """What the scorer needs and this does not have. Finding out may take a call."""
        if (names := lacking(self.description.needs, sample)) or not self.description.may_need_more:
            return names
        return [score.missing for score in self._call([sample]) if score.missing]

    def each(self, groups: Iterable[tuple[T, Sequence[Sample]]]) -> Iterator[tuple[T, list[Score]]]:
        """The scores of each group, in order, beside whatever came with it."""
        return in_threads(lambda group: (group[0], self._scores(group[1])), groups, self._count)

    def close(self) -> None:
        self._workers.close()
        self._scratch.close()

    def _scores(self, samples: Sequence[Sample]) -> list[Score]:
        lacks = [lacking(self.description.needs, sample) for sample in samples]
        whole = [sample for sample, names in zip(samples, lacks, strict=True) if not names]
        scores = iter(self._isolating(whole) if whole else ())
        return [
            Score(error=f"It needs {listed(names)}, which this lacks.") if names else next(scores) for names in lacks
        ]

    def _isolating(self, samples: Sequence[Sample]) -> list[Score]:
        """One bad row fails all of TRL's batch, so the rest are scored without it. A group function needs them all."""
        scores = self._call(samples)
        failed = all(score.error and not score.declined for score in scores)
        if not failed or len(samples) == 1 or "verifiers_group" in self.description.conventions:
            return scores
        singly = [self._call([sample])[0] for sample in samples]
        sound = [at for at, score in enumerate(singly) if not score.error]
        if 1 < len(sound) < len(samples):
            for at, score in zip(sound, self._call([samples[at] for at in sound]), strict=True):
                singly[at] = singly[at] if score.error else score
        return singly

    def _call(self, samples: Sequence[Sample]) -> list[Score]:
        try:
            return list(self._ask("scores", samples, seconds=self._seconds))
        except WorkerDied as error:
            return [Score(error=f"It gave no answer: {error}.")] * len(samples)

    def _loaded(self, *request: Any) -> Any:
        try:
            return self._ask(*request)
        except WorkerDied as error:
            raise InputError(f"The scorer {self._label} did not load: {error}.") from None

    def _ask(self, *request: Any, seconds: float | None = None) -> Any:
        if isinstance(answer := self._workers.call(*request, seconds=seconds), str):
            raise InputError(f"The scorer {self._label} did not load. {answer}")
        return answer


def listed(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
