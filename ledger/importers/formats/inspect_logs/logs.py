"""Inspect's logs, through Inspect's own reader. A log is a run, and a sample's epochs are a group."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ledger import events as ev
from ledger.buckets import on_disk, open_bytes
from ledger.errors import InputError
from ledger.events.record import derive_id
from ledger.files import read_text, scratch_folder
from ledger.importers.documents import document_if_it_starts_with, opening_of, saved_row, time_in, unreadable
from ledger.importers.formats.inspect_logs.conversation import messages_of
from ledger.importers.rows import SavedRow, import_rows
from ledger.importers.sink import Sink
from ledger.importers.tabular.columns import Row
from ledger.transcripts.secrets import scrub, scrub_text

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample

log = logging.getLogger("ledger")
FILES = re.compile(r".*\.eval")
_JSON_LOG = re.compile(r'(?=.*"eval"\s*:\s*\{)(?=.*"task"\s*:)(?=.*"created"\s*:)', re.DOTALL)
_KEYS = re.compile("eval|plan|results|stats|samples|reductions|error")
# Inspect's own `value_to_float` gives 0 for a value that it does not know. To us that is unknown.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_ENDINGS: dict[str, Literal["completed", "error", "cancelled"]] = {
    "success": "completed",
    "error": "error",
    "cancelled": "cancelled",
}
_AT_ONCE = 16


def recognise(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix.lower() == ".eval" and not _is_zip(path):
        if path.stat().st_size < 1024:
            # It names an empty file or a Git LFS pointer.
            read_text(path)
        raise InputError(f"{path} is not a whole zip archive, as an Inspect log is. It may be cut off or compressed.")
    if path.suffix.lower() != ".eval" and not _is_json_log(path):
        return False
    if not importlib.util.find_spec("inspect_ai"):
        remedy = "In a clone of rollout-ledger, run: pip install -c constraints.txt inspect-ai"
        raise InputError(f"{path} is an Inspect log, which takes Inspect to read. {remedy}")
    return True


def _is_zip(path: Path) -> bool:
    with contextlib.suppress(OSError), open_bytes(path) as file:
        return zipfile.is_zipfile(file)
    return False


def _is_json_log(path: Path) -> bool:
    opening = opening_of(path)
    return bool(_JSON_LOG.match(opening)) or {"eval", "plan"} <= document_if_it_starts_with(_KEYS, path, opening).keys()


def read(sink: Sink, advance: Callable[[int], None]) -> None:
    header, count, samples = _open(on_disk(sink.path))
    run, status, sink.size = _run(header), _ENDINGS.get(header.status), count
    planned = len(header.eval.dataset.sample_ids or ()) * (header.eval.config.epochs or 1)
    if count < planned or not count:
        of = f"{count} of its {planned}" if planned else "no"
        log.warning("%s holds %s samples. Its status is %s.", sink.path, of, header.status)
    if not count:
        if status:
            sink.append([run, ev.RunFinished(run_id=run.run_id, status=status)])
            sink.rollouts[run.run_id], sink.models[run.run_id] = 0, run.model
        return
    scores = _Scores(header)

    def rows() -> Iterator[SavedRow]:
        for number, sample in enumerate(samples, 1):
            advance(1)
            if isinstance(sample, str):
                yield unreadable(sink.path, number, sample)
                continue
            # With its scores, so that a log which was scored again is another run.
            given = {name: score.value for name, score in (sample.scores or {}).items()}
            known_by = [sample.uuid or header.eval.created, sample.id, sample.epoch, given]
            yield saved_row(sink.path, number, _row(sample, scores), known_by)

    import_rows(sink, run, rows(), trusted=True, saved_at=time_in(header.eval.created), status=status)
    scores.tell(sink.path)


def _open(path: Path) -> tuple[EvalLog, int, Iterator[EvalSample | str]]:
    """The header, how many samples there are, and each of them or why it cannot be read."""
    from inspect_ai.log import read_eval_log, read_eval_log_sample_summaries

    try:
        if path.suffix.lower() == ".eval":
            header = read_eval_log(path, header_only=True, format="eval")
            summaries = read_eval_log_sample_summaries(path, format="eval")
            keys = list(dict.fromkeys((each.id, each.epoch) for each in summaries))
            return header, len(keys), _samples(path, keys)
        # Inspect reads only plain UTF-8.
        with scratch_folder() as folder:
            (plain := folder / "log.json").write_text(read_text(path), encoding="utf-8")
            whole = read_eval_log(plain, resolve_attachments="core")
        return whole, len(whole.samples or ()), iter(whole.samples or ())
    except InputError:
        raise
    # Zip, zstd, JSON and pydantic each have errors of their own.
    except Exception as error:
        raise InputError(f"Inspect cannot read {path}: {_cause(error)}") from None


def _samples(path: Path, keys: list[tuple[str | int, int]], at_once: int = _AT_ONCE) -> Iterator[EvalSample | str]:
    from inspect_ai.log import read_eval_log_samples_by_id

    for batch in (keys[start : start + at_once] for start in range(0, len(keys), at_once)):
        try:
            found = read_eval_log_samples_by_id(path, batch, concurrency=1, format="eval", resolve_attachments="core")
        except Exception as error:
            why = f"Inspect cannot read sample {batch[0][0]}, epoch {batch[0][1]} ({_cause(error)})"
            yield from _samples(path, batch, 1) if len(batch) > 1 else [why]
        else:
            yield from found


def _cause(error: Exception) -> str:
    return scrub_text(" ".join(str(error).split()))[:300]


def _run(header: EvalLog) -> ev.RunStarted:
    spec = header.eval
    configs = (spec.model_generate_config, header.plan.config)
    return ev.RunStarted(
        run_id=derive_id("inspect", spec.run_id, spec.task_id, spec.created),
        env=spec.task,
        model=spec.model,
        source="imported",
        rewards="recorded",
        args=scrub(spec.task_args),
        sampling=scrub({k: v for config in configs for k, v in config.model_dump(exclude_none=True).items()}),
        versions=spec.packages,
    )


class _Scores:
    """The reward is the score that Inspect puts first. Every score is a metric."""

    def __init__(self, header: EvalLog) -> None:
        results, declared = header.results, header.eval.scorers or []
        first = results.scores[0] if results and results.scores else None
        headline = (results and results.headline) or header.eval.headline_metric
        self._scorer = (headline and headline.scorer) or (first and first.scorer) or (declared and declared[0].name)
        self._key = (headline and headline.score) or (first and first.scorer == self._scorer and first.name)
        self._names, self._reward = Counter[str](), ""

    def of(self, sample: EvalSample) -> tuple[float | None, dict[str, float]]:
        values: dict[str, Any] = {}
        for scorer, score in (sample.scores or {}).items():
            self._scorer = self._scorer or scorer
            if isinstance(score.value, dict):
                values |= {f"{scorer}.{key}": value for key, value in score.value.items()}
            else:
                values[scorer] = score.value
        self._names.update(values.keys())
        own = [name for name in values if name == self._scorer or name.startswith(f"{self._scorer}.")]
        if not self._reward and own:
            self._reward = f"{self._scorer}.{self._key}" if f"{self._scorer}.{self._key}" in own else own[0]
        numbers = {name: number for name, value in values.items() if (number := _number(value)) is not None}
        return numbers.get(self._reward), numbers

    def tell(self, path: Path) -> None:
        if len(self._names) > 1 and self._reward:
            log.warning(
                "%s has %d scores. The reward is %s, and each is a metric.", path, len(self._names), self._reward
            )


def _number(value: Any) -> float | None:
    try:
        number = _GRADES.get(value, _WORDS.get(value.lower(), value)) if isinstance(value, str) else value
        # NaN is how Inspect says "not scored".
        return number if (number := float(number)) == number else None
    except (TypeError, ValueError):
        return None


def _row(sample: EvalSample, scores: _Scores) -> Row:
    reward, metrics = scores.of(sample)
    stop = sample.output.choices[0].stop_reason if sample.output.choices else None
    error = sample.error and (sample.error.message or "error")
    if sample.invalidation and not error:
        error = f"Invalidated by {sample.invalidation.author}: {sample.invalidation.reason}"
    used = list(sample.model_usage.values())
    read = sum(u.input_tokens + (u.input_tokens_cache_read or 0) + (u.input_tokens_cache_write or 0) for u in used)
    return {
        "example_id": sample.id,
        "epoch": sample.epoch,
        "uuid": sample.uuid,
        "messages": messages_of(sample),
        "answer": sample.target,
        "info": {**({"choices": sample.choices} if sample.choices else {}), **sample.metadata},
        "problem_name": str(sample.id),
        "reward": reward,
        "metrics": metrics,
        "scores": sample.scores
        and {
            name: score.model_dump(include={"value", "answer", "explanation", "metadata"}, exclude_none=True)
            for name, score in sample.scores.items()
        },
        "error": error,
        "status": "cancelled" if error and error.startswith("Cancelled") else None,
        "stop_condition": f"{sample.limit.type}_limit" if sample.limit else stop,
        "is_truncated": True if sample.limit else stop and stop in ("max_tokens", "model_length"),
        "token_usage": {"input_tokens": read, "output_tokens": sum(u.output_tokens for u in used)} if used else None,
        "happened_at": time_in(sample.started_at),
    }
