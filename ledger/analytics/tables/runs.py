"""The tables of runs, rollouts and their turns."""

import pyarrow as pa

from ledger import events as ev
from ledger.analytics.tables.values import (
    FLAG,
    INT,
    REAL,
    TEXT,
    TIME,
    WORDS,
    Columns,
    Derived,
    Row,
    finite,
    json_text,
    part_key,
    struct,
)
from ledger.analytics.tables.verdicts import DETECTOR, POLICY, detector_fields, policy_row
from ledger.events.record import derive_id

COLUMNS: Columns = {
    "run_started": dict(
        run_id=TEXT, part=TEXT, part_key=INT, env=TEXT, model=TEXT, name=TEXT, source=TEXT, kind=TEXT, rewards=TEXT,
        args=TEXT, sampling=TEXT, detectors=pa.list_(DETECTOR), policy=POLICY, versions=TEXT,
        parent_run_id=TEXT, revision=INT, recorded_at=TIME,
    ),
    "run_finished": dict(run_id=TEXT, status=TEXT, error=TEXT, recorded_at=TIME),
    "run_voided": dict(run_id=TEXT, reason=TEXT),
    "run_linked": dict(run_id=TEXT, parent_run_id=TEXT),
    "checkpoints_listed": dict(run_id=TEXT, checkpoints=pa.list_(struct(branch=INT, step=INT, folder=TEXT))),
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
    "turns_packed": dict(rollout_id=TEXT, pack=TEXT),
    # The events that a correction holds are rows of their own tables, at its position.
    "rollout_corrected": dict(rollout_id=TEXT, retold=FLAG),
    "rejection_retired": dict(rejection=TEXT),
    "ledger_merged": dict(source=TEXT, seal=TEXT, runs=WORDS, recorded_at=TIME),
    "blob_redacted": dict(blob=TEXT, reason=TEXT, recorded_at=TIME),
    "import_line_rejected": dict(id=TEXT, run_id=TEXT, file=TEXT, where=TEXT, content=TEXT, reason=TEXT),
    # What each rollout was first asked.
    "openings": dict(rollout_id=TEXT, prompt_key=TEXT),
}  # fmt: skip


def _run(run: Row) -> None:
    run.update({name: json_text(run[name]) for name in ("args", "sampling", "versions")})
    run["part_key"] = part_key(run["run_id"], run["part"])
    run["detectors"] = [detector_fields(each) for each in run["detectors"]]
    run["policy"] = policy_row(ev.Policy.model_validate(run["policy"]))


def _started(start: Row) -> None:
    seconds = start["happened_at"]
    # Beyond the year 9999 it is not a time.
    start["happened_at"] = round(seconds * 1e6) if seconds is not None and 0 < seconds < 2.5e11 else None
    start["part_key"] = part_key(start["run_id"], start["part"])


def opening(first: Row) -> Row:
    """It is known by what precedes the reply. A system prompt is the run's, not the problem's, unless it is all."""
    messages = first["messages"]
    asked = messages[:-1] if messages and messages[-1]["role"] == "assistant" else messages
    asked = [message for message in asked if message["role"] not in ("system", "developer")] or asked
    said = [blob for message in asked for blob in (message.get("content"), message.get("parts")) if blob]
    key = derive_id(*said) if said else None
    return {"position": first["position"], "rollout_id": first["rollout_id"], "prompt_key": key}


def _finished(end: Row) -> None:
    reward, metrics = end["reward"], end["metrics"] and {name: float(each) for name, each in end["metrics"].items()}
    # As a detector sees them.
    end["ended"] = (None if reward is None else float(reward), metrics, end["truncated"])
    end.update(end["usage"] or (), reward=finite(reward), metrics=json_text(metrics), weights=json_text(end["weights"]))


def _turn(turn: Row) -> list[Row]:
    own = {"position": turn["position"], "rollout_id": turn["rollout_id"], "turn": turn["turn"]}
    for seq, message in enumerate(turn["messages"], turn["first_seq"]):
        message.update(own, seq=seq)
    return list(turn["messages"])


def _rejected(line: Row) -> None:
    line["id"] = ev.ImportLineRejected.id_for(line["run_id"], line["file"], line["where"], line["content"])


DERIVED: Derived = {
    "run_started": _run,
    "rollout_started": _started,
    "rollout_finished": _finished,
    "rollout_grouped": lambda grouped: grouped.update(advantage=finite(grouped["advantage"])),
    "rollout_corrected": lambda corrected: corrected.update(retold=corrected["turns"] is not None),
    "turn_recorded": _turn,
    "import_line_rejected": _rejected,
}
