"""A `results.jsonl` of verifiers' legacy API, of any generation.

Its rows have no ids, and verifiers sorts them when a run ends. So a row is known by its content and by how many
identical ones came before it, and a run by its rows.
"""

import contextlib
import itertools
import logging
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ledger import events as ev
from ledger.events.encoding import canonical_json
from ledger.events.record import derive_id
from ledger.importers.lines import MISSHAPEN, Line, batches, lines_of, settings_in, why_misshapen
from ledger.importers.sink import Sink
from ledger.transcripts.messages import as_messages, to_message
from ledger.transcripts.secrets import scrub, scrub_text
from ledger.transcripts.turns import (
    ROLLOUT_KEY,
    RUN_KEY,
    Transcript,
    as_number,
    data_blob,
    flag_in,
    numbers_in,
    problem_name_in,
)

log = logging.getLogger("ledger")
_TASK = ("answer", "info", "task")
_READ = {*_TASK, "prompt", "completion", "reward", "metrics", "error", "stop_condition", "token_usage"}
# Before `metrics`, every other number in a row was one.
_NOT_METRICS = {"id", "example_id", "reward", "recorded_reward", "advantage", "generation_ms", "scoring_ms", "total_ms"}


def is_result(row: Mapping[str, Any]) -> bool:
    return "reward" in row or "completion" in row


def import_results(sink: Sink, advance: Callable[[int], None]) -> None:
    path = sink.path
    metadata = settings_in(path.with_name("metadata.json"))
    if metadata is None:
        log.warning("%s has no metadata.json beside it, so its model and environment are unknown.", path)
    started, saved_at = _run(metadata or {}, path), _date_in(metadata or {})
    # A temporary database, so that memory stays flat however many rows there are.
    with contextlib.closing(sqlite3.connect("")) as index:
        _index(path, index)
        run_id = _identify(sink, started, index)
        marked = set[str]()
        unknown = 0
        for batch in batches(lines_of(path)):
            query = "SELECT line, origin, run, rollout FROM rows WHERE line BETWEEN ? AND ?"
            ids = {
                line: (origin, run or run_id, rollout or derive_id(run_id, origin))
                for line, origin, run, rollout in index.execute(query, (batch[0].number, batch[-1].number))
            }
            held = sink.store.with_ids([ev.RolloutFinished.id_for(rollout) for _, _, rollout in ids.values()])
            events: list[ev.Event] = []
            for line in batch:
                origin, run, rollout = ids.get(line.number) or (None, run_id, "")
                if run not in marked:
                    marked.add(run)
                    sink.rollouts[run], sink.models[run] = 0, started.model
                    # A run that was recorded live keeps its own start.
                    if not sink.store.where("lookup", [run]):
                        events.append(started.model_copy(update={"run_id": run}))
                try:
                    row = _row_of(line)
                    if origin and ev.RolloutFinished.id_for(rollout) not in held:
                        events += list(_rollout(row, run, rollout, origin, saved_at))
                except MISSHAPEN as error:
                    events.append(sink.reject(run, path, "results.jsonl", line, why_misshapen(error)))
                    continue
                sink.rollouts[run] += bool(origin)
                reward = as_number(row.get("reward"))
                unknown += not row.get("error") and (reward is None or not math.isfinite(reward))
            sink.append(events)
            advance(sum(len(line.raw) for line in batch))
    if unknown:
        log.warning("%s: %d rows have a reward that is missing, NaN or infinite, so it is unknown.", path, unknown)
    for run in marked:
        if (begun := sink.store.get(ev.RunStarted, run)) and begun.source == "imported":
            sink.append([ev.RunFinished(run_id=run, status="completed")])


def _run(metadata: dict[str, Any], path: Path) -> ev.RunStarted:
    def first(*names: str, kind: type = str) -> Any:
        return next((metadata[name] for name in names if isinstance(metadata.get(name), kind)), None)

    version = (first("version_info", kind=dict) or {}).get("vf_version")
    return ev.RunStarted(
        run_id="unknown",
        env=first("env_id", "env") or "unknown",
        model=first("model"),
        name=path.resolve().parent.name if path.name.startswith("results.") else path.name.partition(".")[0],
        source="imported",
        rewards="recorded",
        args=scrub(first("env_args", "args", kind=dict) or {}),
        sampling=scrub(first("sampling_args", kind=dict) or {}),
        versions={"verifiers": str(version)} if version else {},
    )


def _date_in(metadata: dict[str, Any]) -> float | None:
    """Older runs have one, by their machine's own clock. With no zone to go by, it is taken as it is written."""
    try:
        written = datetime.fromisoformat(" ".join(metadata[name] for name in ("date", "time") if name in metadata))
    except (TypeError, ValueError):
        return None
    return written.replace(tzinfo=written.tzinfo or UTC).timestamp()


def _row_of(line: Line) -> dict[str, Any]:
    if isinstance(line.parsed, str):
        raise ValueError(line.parsed)
    if not is_result(line.parsed):
        raise ValueError("it has neither a reward nor a completion")
    return line.parsed


def _index(path: Path, index: sqlite3.Connection) -> None:
    """For each line, its origin, and the ids that it carries if it was recorded live."""
    index.execute("CREATE TABLE seen (line INTEGER PRIMARY KEY, digest, run, rollout)")
    for line in lines_of(path, quiet=True):
        with contextlib.suppress(*MISSHAPEN):
            row = _row_of(line)
            info = row["info"] if isinstance(row.get("info"), dict) else {}
            marks = [info.get(RUN_KEY), info.get(ROLLOUT_KEY)]
            if not all(isinstance(mark, str) and re.fullmatch("[!-~]{1,200}", mark) for mark in marks):
                marks = [None, None]
            index.execute("INSERT INTO seen VALUES (?, ?, ?, ?)", (line.number, derive_id(canonical_json(row)), *marks))
    index.execute("CREATE TABLE rows (line INTEGER PRIMARY KEY, origin, run, rollout)")
    index.execute(
        "INSERT INTO rows SELECT line, digest || '.' || row_number() OVER (PARTITION BY digest ORDER BY line), run, "
        "rollout FROM seen"
    )


def _identify(sink: Sink, started: ev.RunStarted, index: sqlite3.Connection) -> str:
    """The run that has all these rows, or whose rows are all among them. Otherwise a new one."""
    store, shared, rows = sink.store, dict[str, int](), 0
    origins = index.execute("SELECT origin FROM rows WHERE run IS NULL")
    while page := [origin for (origin,) in origins.fetchmany(900)]:
        rows += len(page)
        for stored in store.where("lookup", page):
            shared[str(stored.run_id)] = shared.get(str(stored.run_id), 0) + 1
    if not rows and (marked := index.execute("SELECT run FROM rows LIMIT 1").fetchone()):
        return str(marked[0])
    for run_id, count in sorted(shared.items(), key=lambda item: -item[1]):
        earlier = store.get(ev.RunStarted, run_id)
        # Where either side had no metadata, the rows decide alone.
        if earlier and (_settings(earlier) == _settings(started) or "unknown" in (earlier.env, started.env)):
            if count == rows or count == store.count(ev.RolloutStarted, run_id):
                return run_id
            log.warning(
                "%s has only %d of its %d rows in run %s, so it is a run of its own.", sink.path, count, rows, run_id
            )
    (least,) = index.execute("SELECT min(origin) FROM rows").fetchone()
    candidates = (derive_id("results", canonical_json(_settings(started)), least, n) for n in itertools.count())
    return next(run_id for run_id in candidates if run_id not in shared)


def _settings(run: ev.RunStarted) -> list[Any]:
    return [run.env, run.model, canonical_json([run.args, run.sampling])]


def _rollout(
    row: dict[str, Any], run_id: str, rollout_id: str, origin: str, saved_at: float | None
) -> Iterator[ev.Event]:
    transcript = Transcript(run_id, rollout_id, find_kernels=True, answer=row.get("answer"))
    task = data_blob({name: row.get(name) for name in _TASK})
    pending = [to_message(message) for message in as_messages(row.get("prompt"))]
    # The old `id` is not an example's: it spans different prompts in most runs.
    example = row.get("example_id")
    if example is None:
        example = derive_id(*(message.digest for message in pending), task and task.hash)[:16]
    name = problem_name_in(row.get("info")) or problem_name_in({"name": row.get("problem_name")})
    began = (numbers_in(row.get("timing")) or {}).get("start_time") or saved_at
    yield ev.RolloutStarted(
        **transcript.ids, example=str(example), problem_name=name, task=task, origin=origin, happened_at=began
    )
    for message in map(to_message, as_messages(row.get("completion"), "assistant")):
        pending.append(message)
        if message.role == "assistant":
            yield from transcript.turn(pending)
            pending = []
    if pending:
        yield from transcript.turn(pending, replied=False)

    nested = isinstance(row.get("metrics"), dict)
    flat = {k: v for k, v in row.items() if k not in _NOT_METRICS and k not in _READ and type(v) in (int, float)}
    metrics = numbers_in(row["metrics"] if nested else flat)
    used, error = numbers_in(row.get("token_usage")) or {}, row.get("error")
    tokens = {k: int(used[k]) for k in ("input_tokens", "output_tokens") if math.isfinite(used.get(k, math.nan))}
    if isinstance(error, dict):
        error = error.get("error_chain_repr") or error.get("error") or (canonical_json(error) if error else None)
    # An exported error has no reward, but keeps the one that it was saved with.
    reward = row.get("recorded_reward") if error and row.get("reward") is None else row.get("reward")
    yield transcript.finished(
        "error" if error else "completed",
        error=scrub_text(str(error))[:4000] if error else None,
        stop_condition=None if row.get("stop_condition") is None else str(row["stop_condition"]),
        usage=ev.Usage(**tokens) if tokens else None,
        reward=as_number(reward),
        metrics=metrics,
        truncated=flag_in(row.get("is_truncated")),
        extra=data_blob({k: v for k, v in row.items() if k not in {*_READ, *(metrics or ()), "error_chain"}}),
    )
