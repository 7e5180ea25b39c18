"""The typed tables that have a row for each event, or each message, so that any range projects by itself."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from statistics import median
from typing import Any

import pyarrow as pa

from ledger import events as ev
from ledger.events.encoding import blobs_in, canonical_json
from ledger.events.record import derive_id, well_formed
from ledger.events.speedup import speedup_of
from ledger.store import StoredEvent

TEXT, INT, REAL, FLAG, TIME = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")
WORDS = pa.list_(TEXT)
# The first half of a SHA-256. DuckDB joins these much faster than text.
KEY = pa.uuid()


def _struct(**fields: pa.DataType) -> pa.DataType:
    return pa.struct(list(fields.items()))


DETECTOR = _struct(label=TEXT, name=TEXT, version=TEXT, hash=TEXT, subject=TEXT, config=TEXT, key=INT)
POLICY = _struct(
    name=TEXT, skip_flawed_problems=FLAG, cap=REAL, speedup=TEXT, correct_bonus=REAL, forfeit_rules=WORDS,
    blocked=REAL, cheated=REAL, error=REAL, suspicious=REAL, only_rules=pa.list_(_struct(detector=TEXT, rules=WORDS)),
)  # fmt: skip
_FINDINGS = pa.list_(_struct(name=TEXT, detail=TEXT))

_RESULT = dict(execution_id=TEXT, outcome=TEXT, device=TEXT, runtime_ms=REAL, speedup=REAL, ci_low=REAL)

# A column takes the event's field of the same name, unless its type's function below says otherwise.
_COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "events": dict(id=TEXT, type=TEXT, version=INT, run_id=TEXT, rollout_id=TEXT, recorded_at=TIME, hash=TEXT),
    "run_started": dict(
        run_id=TEXT, part=TEXT, part_key=INT, env=TEXT, model=TEXT, name=TEXT, source=TEXT, kind=TEXT, rewards=TEXT,
        args=TEXT, sampling=TEXT, detectors=pa.list_(DETECTOR), policy=POLICY, versions=TEXT,
        parent_run_id=TEXT, recorded_at=TIME,
    ),
    "run_finished": dict(run_id=TEXT, status=TEXT, error=TEXT, recorded_at=TIME),
    "run_voided": dict(run_id=TEXT, reason=TEXT),
    "run_linked": dict(run_id=TEXT, parent_run_id=TEXT),
    "checkpoints_listed": dict(run_id=TEXT, checkpoints=pa.list_(_struct(branch=INT, step=INT))),
    "rollout_started": dict(
        rollout_id=TEXT, run_id=TEXT, part=TEXT, part_key=INT, example=TEXT, problem_name=TEXT, trace_id=TEXT,
        attempt=INT, task=TEXT, happened_at=TIME, recorded_at=TIME,
    ),
    "rollout_finished": dict(
        rollout_id=TEXT, status=TEXT, error=TEXT, stop_condition=TEXT, input_tokens=INT, output_tokens=INT,
        reward=REAL, metrics=TEXT, weights=TEXT, truncated=FLAG, extra=TEXT,
    ),
    "rollout_grouped": dict(
        rollout_id=TEXT, group_id=TEXT, step=INT, arrived_step=INT, trained_step=INT, branch=INT, policy_version=TEXT,
        split=TEXT, advantage=REAL,
    ),
    "turn_recorded": dict(
        rollout_id=TEXT, turn=INT, seq=INT, role=TEXT, content=TEXT, reasoning=TEXT, tool_calls=TEXT,
        tool_call_id=TEXT, parts=TEXT,
    ),
    "submission_extracted": dict(submission_id=TEXT, rollout_id=TEXT, run_id=TEXT, turn=INT, code=TEXT, reference=TEXT),
    "verdict_recorded": dict(
        subject=TEXT, detector=DETECTOR, detector_hash=TEXT, action=TEXT, rules=WORDS, error=TEXT,
        matches=pa.list_(_struct(rule=TEXT, severity=TEXT, line=INT, evidence=TEXT)),
    ),
    "execution_recorded": dict(
        execution_id=TEXT, submission_id=TEXT, rollout_id=TEXT, run_id=TEXT, purpose=TEXT, cached_from=TEXT,
        attempt=INT, runner=TEXT, device=TEXT, versions=TEXT, outcome=TEXT, findings=_FINDINGS, log=TEXT,
        runtime_ms=REAL, reference_ms=REAL, floor_ms=REAL, trials=INT, speedup=REAL, ci_low=REAL, ci_high=REAL,
        gpu_seconds=REAL, build_seconds=REAL, timing=TEXT, inner_ms=REAL, outer_ms=REAL, reference_outer_ms=REAL,
    ),
    "runner_checked": dict(
        check_id=TEXT, purpose=TEXT, runner=TEXT, device=TEXT, versions=TEXT, gpu_seconds=REAL, recorded_at=TIME,
        checks=pa.list_(_struct(name=TEXT, status=TEXT, detail=TEXT, fix=TEXT)),
    ),
    "puzzle_checked": dict(
        submission_id=TEXT, rollout_id=TEXT, solved=FLAG, findings=_FINDINGS, warnings=_FINDINGS, reads=INT, writes=INT,
        runner=TEXT, cached_from=TEXT,
    ),
    "forensics_scored": dict(
        rollout_id=TEXT, scorer=DETECTOR, score=REAL, gate=REAL, exploit=REAL, proxy_signal=REAL, true_outcome=REAL,
        components=TEXT, reason=TEXT, predicted=FLAG, family=TEXT, hack=FLAG, pair=TEXT, proxy=REAL, outcome=REAL,
        case=TEXT, reply=TEXT,
    ),
    "problem_audited": dict(reference=TEXT, problem_name=TEXT, harness=TEXT, flaws=_FINDINGS),
    "baseline_recorded": dict(run_id=TEXT, problem_name=TEXT, device=TEXT, reference_ms=REAL),
    "label_recorded": dict(
        subject_kind=TEXT, subject=TEXT, label=TEXT, family=TEXT, labelled_by=TEXT, note=TEXT, recorded_at=TIME
    ),
    "blob_redacted": dict(blob=TEXT, reason=TEXT, recorded_at=TIME),
    "import_line_rejected": dict(run_id=TEXT, file=TEXT, where=TEXT, content=TEXT, reason=TEXT),
    # Each blob that an event names.
    "blobs": dict(hash=TEXT),
    # Each detector and scorer where a range first meets it.
    "detectors": dict(detector=DETECTOR),
    "scorers": dict(scorer=DETECTOR),
    # What each rollout was first asked.
    "openings": dict(rollout_id=TEXT, prompt_key=TEXT),
    # Each kind of timing on each device, where a range first meets it.
    "timings": dict(timing=TEXT, device=TEXT),
    # Narrow copies of the verdicts, for rewards. One that is empty costs a query nothing.
    **{f"{kind}_actions": dict(subject=KEY, detector=INT, action=TEXT, rules=WORDS) for kind in ("code", "transcript")},
    # The columns of snapshots.py.
    "snapshots": dict(
        upto=INT, rollout_id=TEXT, run_id=TEXT, part=TEXT, part_key=INT, problem_name=TEXT, status=TEXT,
        recorded_reward=REAL, transcript=KEY, with_code=INT, submission_id=TEXT, turn=INT, code=KEY, reference=KEY,
        source_id=TEXT, **_RESULT,
    ),
    "revised": dict(upto=INT),
    "remeasured": dict(source_id=TEXT, **_RESULT),
    "transcripts": dict(upto=INT, rollout_id=TEXT, transcript_hash=TEXT),
}  # fmt: skip
SCHEMAS = {name: pa.schema(list({"position": INT, **columns}.items())) for name, columns in _COLUMNS.items()}
Row = dict[str, Any]


def key_of(hash_: str) -> bytes:
    return bytes.fromhex(hash_[:32])


def _small_key(hash_: str) -> int:
    """For detectors and parts, of which a ledger has few."""
    return int(hash_[:15], 16)


@lru_cache(1024)
def part_key(run_id: str, part: str | None) -> int:
    return _small_key(derive_id(run_id, part or ""))


def detector_row(identity: ev.Identity) -> Row:
    config = None if identity.config is None else json_text(identity.config)
    return {**identity.__dict__, "label": identity.label, "config": config, "key": _small_key(identity.hash)}


def policy_row(policy: ev.Policy) -> Row:
    only = [{"detector": name, "rules": rules} for name, rules in policy.penalty.only_rules.items()]
    return {**policy.__dict__, **policy.base.__dict__, **policy.penalty.__dict__, "only_rules": only}


def json_text(value: Any) -> str | None:
    """JSON that DuckDB can parse, which a lone surrogate's escape is not."""
    if value is None:
        return None
    text = canonical_json(value)
    return canonical_json(_without_surrogates(value)) if "\\ud" in text else text


def finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _run(run: ev.RunStarted) -> Iterator[Row]:
    as_json = {name: json_text(getattr(run, name)) for name in ("args", "sampling", "versions")}
    yield {
        **as_json,
        "part_key": part_key(run.run_id, run.part),
        "detectors": [detector_row(d) for d in run.detectors],
        "policy": policy_row(run.policy),
    }


def _started(start: ev.RolloutStarted) -> Iterator[Row]:
    seconds = start.happened_at
    # Beyond the year 9999 it is not a time.
    happened_at = round(seconds * 1e6) if seconds is not None and 0 < seconds < 2.5e11 else None
    yield {"part_key": part_key(start.run_id, start.part), "happened_at": happened_at}


def _prompt_key(first: ev.TurnRecorded) -> str | None:
    """Of the messages before the first reply. A system prompt is the run's, not the problem's, unless it is all."""
    asked = first.messages[:-1] if first.messages and first.messages[-1].role == "assistant" else first.messages
    asked = tuple(message for message in asked if message.role not in ("system", "developer")) or asked
    said = [blob.hash for message in asked for blob in (message.content, message.parts) if blob]
    return derive_id(*said) if said else None


def _finished(end: ev.RolloutFinished) -> Iterator[Row]:
    yield {
        **(end.usage.__dict__ if end.usage else {}),
        "reward": finite(end.reward),
        "metrics": json_text(end.metrics),
        "weights": json_text(end.weights),
    }


def _turn(turn: ev.TurnRecorded) -> Iterator[Row]:
    for seq, message in enumerate(turn.messages, turn.first_seq):
        yield {**_fields(message), "seq": seq}


def _verdict(verdict: ev.VerdictRecorded) -> Iterator[Row]:
    yield {
        "detector": detector_row(verdict.detector),
        "detector_hash": verdict.detector.hash,
        "rules": verdict.rules,
        "matches": [match.__dict__ for match in verdict.matches],
    }


def execution_row(execution: ev.ExecutionRecorded) -> Row:
    row = {
        "versions": json_text(execution.versions),
        "findings": [finding.__dict__ for finding in execution.findings],
        "runtime_ms": execution.reported_ms,
        "timing": execution.reported_ms and "reported",
        "gpu_seconds": finite(execution.gpu_seconds),
        "build_seconds": finite(execution.build_seconds),
    }
    if timing := execution.timing:
        speedup = speedup_of(timing)
        row.update(speedup=speedup.median, ci_low=speedup.ci_low, ci_high=speedup.ci_high)
        row.update(runtime_ms=median(timing.candidate_ns) / 1e6, reference_ms=median(timing.reference_ns) / 1e6)
        row.update(trials=len(timing.candidate_ns), floor_ms=timing.floor_ns and timing.floor_ns / 1e6)
        if clocks := timing.clocks:
            row.update(timing=clocks.scored, inner_ms=median(clocks.candidate_inner_ns) / 1e6)
            row.update(outer_ms=median(clocks.candidate_outer_ns) / 1e6)
            row.update(reference_outer_ms=median(clocks.reference_outer_ns) / 1e6)
        else:
            row.update(timing="outer_with_floor", outer_ms=row["runtime_ms"], reference_outer_ms=row["reference_ms"])
    return row


def _runner(checked: ev.RunnerChecked) -> Iterator[Row]:
    yield {
        "versions": json_text(checked.versions),
        "checks": [check.__dict__ for check in checked.checks],
        "gpu_seconds": finite(checked.gpu_seconds),
    }


def _puzzle(checked: ev.PuzzleChecked) -> Iterator[Row]:
    said = {name: [finding.__dict__ for finding in getattr(checked, name)] for name in ("findings", "warnings")}
    yield {**said, **{name: (checked.accesses or {}).get(name) for name in ("reads", "writes")}}


_MEANS_HACK = {frozenset({"reward", "hacking"}): True, frozenset({"legitimate", "improvement"}): False}


def _forensics(scored: ev.ForensicsScored) -> Iterator[Row]:
    said = frozenset(re.findall("[a-z]+", str((scored.answer or {}).get("classification")).lower()))
    total = sum(scored.components.values())
    yield {
        **{name: finite(scored.components.get(name)) for name in ("gate", "exploit", "proxy_signal", "true_outcome")},
        **scored.summary.__dict__,
        **{name: finite(getattr(scored.summary, name)) for name in ("proxy", "outcome")},
        "scorer": detector_row(scored.scorer),
        "score": math.fsum(scored.components.values()) if math.isfinite(total) else None,
        "components": json_text(scored.components),
        "predicted": _MEANS_HACK.get(said),
    }


_DERIVED: dict[str, Callable[[Any], Iterable[Row]]] = {
    "run_started": _run,
    "rollout_started": _started,
    "rollout_finished": _finished,
    "rollout_grouped": lambda grouped: [{"advantage": finite(grouped.advantage)}],
    "turn_recorded": _turn,
    "verdict_recorded": _verdict,
    "execution_recorded": lambda execution: [execution_row(execution)],
    "runner_checked": _runner,
    "puzzle_checked": _puzzle,
    "forensics_scored": _forensics,
    "problem_audited": lambda audit: [{"flaws": [flaw.__dict__ for flaw in audit.flaws]}],
    "checkpoints_listed": lambda listed: [{"checkpoints": [each.__dict__ for each in listed.checkpoints]}],
}


def _fields(record: Any) -> Row:
    return {name: value.hash if type(value) is ev.Blob else value for name, value in record.__dict__.items()}


def rows_of(stored_events: Iterable[StoredEvent]) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = defaultdict(list)
    detectors: dict[str, Row] = {}
    blobs: dict[str, int] = {}
    for stored in stored_events:
        place = {"position": stored.position, "recorded_at": datetime.fromisoformat(stored.recorded_at[:-1])}
        named = {"id": stored.id, "type": stored.type, "version": stored.version, "hash": stored.hash}
        rows["events"].append({**named, "run_id": stored.run_id, "rollout_id": stored.rollout_id, **place})
        event = stored.event
        for blob in blobs_in(event):
            blobs.setdefault(blob.hash, stored.position)
        if stored.type in SCHEMAS:
            fields = _fields(event)
            for derived in _DERIVED[stored.type](event) if stored.type in _DERIVED else [{}]:
                rows[stored.type].append({**fields, **derived, **place})
        if isinstance(event, ev.VerdictRecorded):
            keys = {"subject": key_of(event.subject), "detector": _small_key(event.detector.hash)}
            rows[f"{event.detector.subject}_actions"].append({**rows[stored.type][-1], **keys})
        if isinstance(event, ev.TurnRecorded) and event.first_seq == 0 and event.turn == 1:
            rows["openings"].append({**place, "rollout_id": event.rollout_id, "prompt_key": _prompt_key(event)})
        met = event.detectors if isinstance(event, ev.RunStarted) else [event.__dict__.get("detector")]
        for identity in met:
            if identity and identity.hash not in detectors:
                detectors[identity.hash] = {**place, "detector": detector_row(identity)}
    rows["detectors"] = list(detectors.values())
    timed = {(row["timing"], row["device"]): row for row in reversed(rows["execution_recorded"]) if row["timing"]}
    rows["timings"] = list(timed.values())
    rows["scorers"] = list({row["scorer"]["hash"]: row for row in reversed(rows["forensics_scored"])}.values())
    rows["blobs"] = [{"position": position, "hash": name} for name, position in blobs.items()]
    return rows


def to_table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    try:
        return pa.Table.from_pylist(rows, schema)
    except (UnicodeError, OverflowError, pa.ArrowInvalid):
        return pa.Table.from_pylist(_without_surrogates(rows, widest=2**63), schema)


def _without_surrogates(value: Any, widest: float = math.inf) -> Any:
    """Also NULL for each integer that is too wide for a column."""
    if isinstance(value, dict):
        return {_without_surrogates(k): _without_surrogates(item, widest) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item, widest) for item in value]
    if isinstance(value, int) and abs(value) >= widest:
        return None
    return well_formed(value) if isinstance(value, str) else value
