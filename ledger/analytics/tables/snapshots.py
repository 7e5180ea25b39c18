"""Each rollout joined to its submissions and their results, whatever the lens, so that a reward needs few joins.

A range of events gives a snapshot of every rollout that it touches, as of position `upto`. If the rollout began in
an earlier range, a row in `revised` retires the snapshot there.
"""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from ledger import events as ev
from ledger.analytics.tables.executions import RESULT
from ledger.analytics.tables.values import (
    INT,
    KEY,
    REAL,
    TEXT,
    Columns,
    Row,
    finite,
    key_of,
)
from ledger.events.runs import TRANSCRIPT_EVENTS, message_digest, transcript_hash_of
from ledger.events.subjects import rollout_hash_of
from ledger.events.verdicts import submission_hash_of

COLUMNS: Columns = {
    "snapshots": dict(
        upto=INT, rollout_id=TEXT, run_id=TEXT, part=TEXT, part_key=INT, problem_name=TEXT, status=TEXT,
        recorded_reward=REAL, transcript=KEY, with_code=INT, submission_id=TEXT, turn=INT, code=KEY, reference=KEY,
        source_id=TEXT, **RESULT,
        # The subjects of detectors that read a whole rollout, and code beside its reference.
        whole=KEY, paired=KEY,
        # For an exported rollout whose recorded reward already holds a penalty.
        base_reward=REAL,
    ),
    "revised": dict(upto=INT),
    "remeasured": dict(source_id=TEXT, **RESULT),
    "transcripts": dict(upto=INT, rollout_id=TEXT, run_id=TEXT, transcript_hash=TEXT, rollout_hash=TEXT, task=TEXT),
}  # fmt: skip
_KINDS = (ev.RolloutStarted, *TRANSCRIPT_EVENTS, ev.SubmissionExtracted, ev.ExecutionRecorded, ev.RolloutFinished)
TYPES = {kind.type for kind in (*_KINDS, ev.RolloutCorrected)}
_DIGESTED = ("role", "tool_call_id", "content", "reasoning", "tool_calls", "parts")


def add_snapshots(rows: dict[str, list[Row]], events: Iterable[Row], after: int) -> None:
    """`events` are in order: those of a range that starts `after` a position, and all before of the same rollouts."""
    rollouts: dict[str, list[Row]] = defaultdict(list)
    for event in events:
        rollouts[event["rollout_id"]].append(event)
    for own in rollouts.values():
        _add_rollout(rows, own, after)


def _add_rollout(rows: dict[str, list[Row]], events: list[Row], after: int) -> None:
    start = end = position = None
    submissions, again, said, retold = list[Row](), list[Row](), list[Row](), False
    originals: dict[str, Row] = {}
    for event in events:
        kind = event["type"]
        if kind == "rollout_started":
            start, position = event, event["position"]
        elif kind == "rollout_finished":
            end = event
        elif kind == "submission_extracted":
            submissions.append(event)
        elif kind == "rollout_corrected":
            start, end = event["start"], event["end"]
            if event["retold"]:
                retold, said, submissions = True, event["turns"], list(event["submissions"])
        elif kind != "execution_recorded":
            # As in `ledger.events.runs.standing`.
            said += [] if retold else [event]
        elif event["purpose"] != "remeasured":
            event["source_id"] = event["cached_from"] or event["execution_id"]
            originals[event["submission_id"]] = event
        # One that the runner could not finish replaces nothing.
        elif event["position"] > after and event["outcome"] not in ("infra_error", "unsupported"):
            again.append(event)
    for result in again:
        source = originals.get(result["submission_id"], {}).get("source_id") or result["submission_id"]
        rows["remeasured"].append({**result, "source_id": source})
    if start is None or position is None:
        return
    rollout = {**start, "position": position, "upto": events[-1]["position"], "status": "open"}
    if end:
        rollout.update(status=end["status"], recorded_reward=end["reward"], base_reward=finite(end["base_reward"]))
    if position <= after:
        rows["revised"].append(rollout)
    if transcript := _transcript_of(said):
        whole = rollout_hash_of(transcript, start["task"], *(end["ended"] if end else (None, None, None)))
        rollout.update(
            transcript=key_of(transcript), whole=key_of(whole), transcript_hash=transcript, rollout_hash=whole
        )
        rows["transcripts"].append(rollout)
    rollout["with_code"] = len([each for each in submissions if each["code"]])
    for submission in submissions:
        code, reference, name = submission["code"], submission["reference"], submission["submission_id"]
        row = {**originals.get(name, {"source_id": name}), **rollout, "submission_id": name, "turn": submission["turn"]}
        if code:
            row.update(code=key_of(code), paired=key_of(submission_hash_of(code, reference)))
        row["reference"] = reference and key_of(reference)
        rows["snapshots"].append(row)
    if not submissions:
        rows["snapshots"].append(rollout)


def _transcript_of(said: list[Row]) -> str | None:
    """`ledger.events.runs.transcript_of`, of turns and packs as fields."""
    for event in said:
        if event["type"] == "turns_packed":
            return str(event["transcript"])
    digests = [
        message_digest(*map(message.get, _DIGESTED))
        for turn in sorted(said, key=itemgetter("first_seq"))
        for message in turn["messages"]
    ]
    return transcript_hash_of(digests) if digests else None
