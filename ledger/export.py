"""A run as verifiers' `results.jsonl`, with its rewards as a lens sees them."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

from ledger import events as ev
from ledger.analytics.catalog import query_source
from ledger.analytics.connection import Analytics
from ledger.events.encoding import blobs_in
from ledger.store import Store
from ledger.transcripts.messages import from_message
from ledger.transcripts.turns import ROLLOUT_KEY, RUN_KEY

_BATCH = 200


def metadata_of(views: Analytics, run_id: str) -> dict[str, Any]:
    (run,) = views.rows("FROM runs WHERE run_id = $run", run=run_id)
    settings = {"env_args": json.loads(run["args"]), "sampling_args": json.loads(run["sampling"])}
    return {"env_id": run["env"], "model": run["model"], **settings, RUN_KEY: run_id, "ledger_position": views.position}


def result_rows(store: Store, views: Analytics, run_id: str) -> Iterator[dict[str, Any]]:
    """Discarded attempts are left out, as verifiers leaves them out. An unknown reward is null."""
    batches = views.stream(views.render(query_source("export_run")), {"run": run_id})
    judged = (row for batch in batches for row in batch.to_pylist())
    while batch := list(itertools.islice(judged, _BATCH)):
        events: dict[str | None, list[ev.Event]] = {row["rollout_id"]: [] for row in batch}
        for stored in store.where("rollout_id", events.keys(), until=views.position):
            if isinstance(stored.event, ev.RolloutStarted | ev.TurnRecorded | ev.RolloutFinished):
                events[stored.rollout_id].append(stored.event)
        texts = store.texts({blob.hash for each in events.values() for event in each for blob in blobs_in(event)})
        for row in batch:
            yield _row(run_id, row, events[row["rollout_id"]], texts)


def _row(run_id: str, judged: dict[str, Any], events: list[ev.Event], texts: dict[str, str]) -> dict[str, Any]:
    turns = sorted((e for e in events if isinstance(e, ev.TurnRecorded)), key=lambda turn: turn.first_seq)
    end = next((e for e in events if isinstance(e, ev.RolloutFinished)), None)
    kept: dict[str, Any] = {}
    for blob in (end and end.extra, *(e.task for e in events if isinstance(e, ev.RolloutStarted))):
        # One that was redacted is no longer JSON.
        with contextlib.suppress(ValueError):
            kept |= json.loads(texts[blob.hash]) if blob else {}
    messages = [from_message(message, texts) for turn in turns for message in turn.messages]
    opening = turns[0].messages if turns else ()
    asked = len(opening) - bool(opening and opening[-1].role == "assistant")
    info = kept["info"] if isinstance(kept.get("info"), dict) else {"info": kept["info"]} if "info" in kept else {}
    named = {"problem_name": judged["problem_name"]} if judged["problem_name"] else {}
    error = None if judged["status"] == "completed" else (end and end.error) or judged["status"]
    return {
        **kept,
        "example_id": judged["example_id"],
        "prompt": messages[:asked],
        "completion": messages[asked:],
        "info": {**named, **info, RUN_KEY: run_id, ROLLOUT_KEY: judged["rollout_id"]},
        **{name: judged[name] for name in ("reward", "recorded_reward", "unknown_reason", "advantage")},
        **({} if judged["step"] is None else {"step": judged["step"]}),
        "metrics": (end and end.metrics) or {},
        "error": error and {"error": error.partition(":")[0], "error_chain_repr": error, "error_chain_str": error},
        "stop_condition": end and end.stop_condition,
        "token_usage": dict(end.usage) if end and end.usage else None,
    }
