"""A run as verifiers' `results.jsonl`, with its rewards as a lens sees them.

Each row keeps the fields that it was imported with, less secrets. Discarded attempts are left out. `prompt` and
`completion`, or `messages` if it was saved as one list, are in OpenAI's form. It gains:

- `reward`, `advantage`: the corrected values. An unknown one is `null`, and `unknown_reason` says why.
- `recorded_reward`, `recorded_advantage`: what it was given when it ran.
- `base_reward`: what it earned before a live gate's penalty. An import takes that as the base, so no penalty is applied
  twice.
- `ledger_lens`, `ledger_seal`: the detectors and policy that made `reward`, and the ledger's seal. `metadata.json` has
  the detectors' hashes, the whole policy and how many were examined.
- `ledger_source`: what the run and the row were known by, and a digest of its messages and reward.
- `info.ledger_run_id`, `info.ledger_rollout_id`, `info.ledger_exported`: its ids. They count only while every row is
  still the rollout that it names. Otherwise an import makes a new run, with a warning.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from ledger import events as ev
from ledger.analytics.catalog import query_source
from ledger.analytics.connection import Analytics
from ledger.events.encoding import blobs_in
from ledger.events.packs import Said
from ledger.events.runs import standing
from ledger.importers.marks import SOURCE_KEY, Source, check_of
from ledger.parallel import in_processes_if_long
from ledger.store import Store
from ledger.store.transcripts import Contents, said_in, without_repeats
from ledger.store.verify import seal_at
from ledger.transcripts.messages import from_said
from ledger.transcripts.turns import EXPORT_KEY, LAYOUT_KEY, ROLLOUT_KEY, RUN_KEY

_BATCH = 32
_ENDS = (ev.RolloutStarted.type, ev.RolloutFinished.type, ev.RolloutCorrected.type)
_SAID = (ev.TurnRecorded.type, ev.TurnsPacked.type)
Row = dict[str, Any]


def metadata_of(store: Store, views: Analytics, run_id: str) -> Row:
    (run,) = views.rows("FROM runs WHERE run_id = $run", run=run_id)
    seen = views.ask(query_source("export_lens"), run=run_id)
    lens = {
        "detectors": list({each["hash"]: each for part in seen for each in part["detectors"]}.values()),
        "policy": seen[0]["policy"],
        "measurements": views.lens.measurements,
        "scorer": views.lens.scorer and views.lens.scorer.label,
    }
    return {
        "env_id": run["env"],
        "model": run["model"] if len({part["model"] for part in seen}) == 1 else None,
        "env_args": json.loads(run["args"]),
        "sampling_args": json.loads(run["sampling"]),
        RUN_KEY: run_id,
        "ledger_position": views.position,
        "ledger_seal": seal_at(store, views.position),
        "ledger_lens": lens,
    }


def result_lines(store: Store, views: Analytics, metadata: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    """A few lines at a time, with how many of their rewards are unknown. Discarded attempts are left out."""
    run_id, lens = metadata[RUN_KEY], metadata["ledger_lens"]
    # A row may be handed over without the metadata.
    named = {**lens, "detectors": [each["label"] for each in lens["detectors"]], "policy": lens["policy"]["name"]}
    stamp = {"ledger_lens": named, "ledger_seal": metadata["ledger_seal"]}
    batches = views.stream(query_source("export_run"), run=run_id)
    judged = (
        row for batch in batches for start in range(0, len(batch), 1024) for row in batch[start:][:1024].to_pylist()
    )
    lines = partial(_lines, store.database.location, views.position, run_id, stamp)
    return in_processes_if_long(lines, iter(lambda: list(itertools.islice(judged, _BATCH)), []))


def _lines(location: str, until: int, run_id: str, stamp: Row, batch: list[Row]) -> tuple[str, int]:
    with closing(Store(location)) as store:
        stored = store.where("rollout_id", [row["rollout_id"] for row in batch], until=until)
        wanted = [each for each in stored if each.type in _ENDS]
        wanted += without_repeats(store, [each for each in stored if each.type in _SAID])
        wanted.sort(key=lambda each: each.position)
        by_rollout = defaultdict(list)
        for each in wanted:
            by_rollout[each.rollout_id].append(each.event)
        own = [standing(by_rollout[row["rollout_id"]]) for row in batch]
        found = store.contents({blob.hash for events in own for event in events for blob in blobs_in(event)})
        rows = ({**_row(store, run_id, row, events, found), **stamp} for row, events in zip(batch, own, strict=True))
        return "".join(json.dumps(row) + "\n" for row in rows), sum(row["reward"] is None for row in batch)


def _row(store: Store, run_id: str, judged: Row, events: list[ev.Event], found: Contents) -> Row:
    """What the ledger knows, under every field that the row was saved with, under what the lens says."""
    start = next(e for e in events if isinstance(e, ev.RolloutStarted))
    end = next((e for e in events if isinstance(e, ev.RolloutFinished)), None)
    saved: Row = {}
    for blob in (end and end.extra, start.task):
        saved |= json.loads(found[blob.hash] or "{}") if blob else {}
    said = sorted((e for e in events if isinstance(e, ev.TurnRecorded | ev.TurnsPacked)), key=lambda e: e.first_seq)
    turns = [said_in(store, event, found).messages for event in said]
    error = None if judged["status"] == "completed" else (end and end.error) or judged["status"]
    known = {
        "example_id": judged["example_id"],
        **({} if judged["step"] is None else {"step": judged["step"], "split": judged["split"]}),
        "metrics": (end and end.metrics) or {},
        **({"weights": end.weights} if end and end.weights else {}),
        **({} if not end or end.truncated is None else {"is_truncated": end.truncated}),
        "error": error and {"error": error.partition(":")[0], "error_chain_repr": error, "error_chain_str": error},
        "stop_condition": end and end.stop_condition,
        "token_usage": dict(end.usage) if end and end.usage else None,
    }
    marks = {RUN_KEY: run_id, ROLLOUT_KEY: start.rollout_id, EXPORT_KEY: start.rollout_id}
    info = saved.get("info") or {}
    named = {"problem_name": judged["problem_name"]} if judged["problem_name"] else {}
    given = judged["given_advantage"]
    if given is None:
        given = saved.get("recorded_advantage" if "unknown_reason" in saved else "advantage")
    base = judged["base_reward"] if not end or end.base_reward is None else end.base_reward
    conversation = _conversation(turns, saved.pop(LAYOUT_KEY, None) == "messages")
    row = {
        **known,
        **saved,
        **conversation,
        # An `info` that is not an object stays as it is, and the marks go beside it.
        **({"info": {**named, **info, **marks}} if isinstance(info, dict) else marks),
        **{name: judged[name] for name in ("reward", "recorded_reward", "unknown_reason", "advantage")},
        **({} if given is None else {"recorded_advantage": given}),
        **({} if base is None else {"base_reward": base}),
    }
    source = Source(env=judged["env"], model=judged["model"], part=start.part, origin=start.origin, check=check_of(row))
    return {**row, SOURCE_KEY: source.model_dump(exclude_none=True)}


def _conversation(turns: list[Sequence[Said]], whole: bool) -> Row:
    """As `messages` if it was saved `whole`."""
    messages = [from_said(said) for turn in turns for said in turn]
    if whole:
        return {"messages": messages}
    opening = turns[0] if turns else ()
    asked = len(opening) - bool(opening and opening[-1].role == "assistant")
    return {"prompt": messages[:asked], "completion": messages[asked:]}
