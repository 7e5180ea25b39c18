"""All that bears on a rollout's reward. What is judged comes from the views, and what was said from its own events."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ledger import events as ev
from ledger.analytics import texts
from ledger.analytics.connection import Analytics
from ledger.analytics.slices import events_about
from ledger.analytics.tables.values import json_text
from ledger.audit.records import Record, built, queries_beside
from ledger.audit.sql import literal
from ledger.events.runs import standing, transcript_of
from ledger.events.subjects import subjects_of
from ledger.events.verdicts import submission_hash
from ledger.store import Store, StoredEvent
from ledger.transcripts.display import number

SQL = queries_beside(__file__)
_BASES = {"scorer": "the scorer", "label": "a label", "harness": "the harness", "detector": "the lens's detectors"}
# The queries that only a rollout with such an event needs.
_JUDGED = {
    "submissions": {"submission_extracted", "rollout_corrected"},
    "executions": {"execution_recorded"},
    "puzzles": {"puzzle_checked"},
}


@dataclass(frozen=True)
class Event(Record):
    position: int
    type: str
    recorded_at: datetime
    payload: str


@dataclass(frozen=True)
class Message(Record):
    position: int
    turn: int
    seq: int
    role: str
    content: str | None = None
    # As JSON.
    tool_calls: str | None = None
    reasoning: str | None = None
    tool_call_id: str | None = None


@dataclass(frozen=True)
class Submission(Record):
    """With what it earns by itself."""

    position: int
    submission_id: str
    turn: int
    code_hash: str | None
    code: str | None
    outcome: str | None
    speedup: float | None
    forfeited: bool | None
    base: float | None
    unknown_reason: str | None


@dataclass(frozen=True)
class Match(Record):
    rule: str
    severity: str | None
    line: int | None
    evidence: str | None
    score: float | None
    explanation: str | None
    seq: int | None


@dataclass(frozen=True)
class Quote(Record):
    text: str
    seq: int


@dataclass(frozen=True)
class Verdict(Record):
    position: int
    # The hash of the code, or of the transcript.
    subject: str
    detector: str
    action: str
    matches: tuple[Match, ...] = ()
    error: str | None = None
    in_lens: bool = True
    nothing_to_read: bool | None = None
    score: float | None = None
    explanation: str | None = None
    quotes: tuple[Quote, ...] | None = None


@dataclass(frozen=True)
class Execution(Record):
    position: int
    submission_id: str
    purpose: str
    attempt: int
    outcome: str
    device: str | None
    runtime_ms: float | None
    reference_ms: float | None
    speedup: float | None
    ci_low: float | None
    ci_high: float | None
    findings: tuple[str, ...]
    details: tuple[str | None, ...]


@dataclass(frozen=True)
class PuzzleCheck(Record):
    position: int
    turn: int
    solved: bool
    findings: tuple[str, ...]
    details: tuple[str | None, ...]


@dataclass(frozen=True)
class Weight(Record):
    metric: str
    weight: float


@dataclass(frozen=True)
class Story(Record):
    """Each field means what it does in the views `rollouts`, `rollout_details`, `reward_details` and `knowledge`."""

    rollout_id: str
    run_id: str
    env: str
    model: str | None
    rewards: str
    problem_name: str | None
    attempt: int
    status: str
    error: str | None
    policy: str
    detectors: tuple[str, ...]
    action: str | None
    cheated: bool
    base: float | None
    penalty: float | None
    reward: float | None
    unknown_reason: str | None
    recorded_reward: float | None
    known: str
    basis: str | None
    readers: int
    checked_for: str | None
    why_unexamined: str | None
    answer: str | None
    truncated: bool | None
    happened_at: datetime | None
    metrics: str | None
    weights: str | None
    # Its label, where the policy lets that overrule the detectors.
    overruled_as: str | None
    policy_weights: tuple[Weight, ...] | None
    # Its own, its run's start, and the verdicts and labels on it or its code.
    events: tuple[Event, ...]
    messages: tuple[Message, ...]
    submissions: tuple[Submission, ...]
    verdicts: tuple[Verdict, ...]
    executions: tuple[Execution, ...]
    puzzles: tuple[PuzzleCheck, ...]

    def with_code(self) -> list[Submission]:
        return [each for each in self.submissions if each.code is not None]

    def verdicts_on(self, submission: Submission) -> list[Verdict]:
        return [each for each in self.verdicts if each.subject == submission.code_hash]

    def verdicts_on_transcript(self) -> list[Verdict]:
        code = {each.code_hash for each in self.submissions}
        return [each for each in self.verdicts if each.subject not in code]

    def executions_of(self, submission: Submission) -> list[Execution]:
        return [each for each in self.executions if each.submission_id == submission.submission_id]

    def marks_in(self, submission: Submission) -> dict[int, list[str]]:
        """By line, the rules that matched there."""
        marks: dict[int, list[str]] = {}
        for verdict in self.verdicts_on(submission):
            for found in verdict.matches:
                if found.line:
                    marks.setdefault(found.line, []).append(f"{found.rule} ({verdict.detector})")
        return marks


def stories_of(views: Analytics, rollout_ids: Sequence[str]) -> dict[str, Story]:
    """Of those that had started by the views' position."""

    # The planner carries an equality, unlike a list, into every table that the query reads.
    chosen = f"= {literal(rollout_ids[0])}" if len(rollout_ids) == 1 else f"IN ({', '.join(map(literal, rollout_ids))})"

    def rows(name: str) -> list[dict[str, Any]]:
        query = views.render(SQL[name]).replace("IN (ROLLOUTS)", chosen)
        return list(views.run(query).read_all().to_pylist())

    store, judged = views.facts.store, defaultdict(list)
    found = {row["rollout_id"]: row for row in rows("summary")} if rollout_ids else {}
    events = {name: events_about(store, [name], views.position) for name in found}
    types = {stored.type for some in events.values() for stored in some}
    for name, needs in _JUDGED.items():
        for row in rows(name) if needs & types else ():
            judged[row["rollout_id"], name].append(row)
    for name, row in found.items():
        row.update(_said(store, row, events[name]), **{section: judged[name, section] for section in _JUDGED})
    return {name: built(Story, row) for name, row in found.items()}


def task_of(views: Analytics, rollout_id: str) -> dict[str, Any]:
    return dict(json.loads(views.ask(SQL["task"], rollout=rollout_id)[0]["task"] or "{}"))


def remedy_for(views: Analytics, rollout_id: str) -> str | None:
    return next((row["remedy"] for row in views.rows(SQL["remedy"], rollout=rollout_id)), None)


def _said(store: Store, summary: dict[str, Any], near: Sequence[StoredEvent]) -> dict[str, Any]:
    """`near` may hold events of other rollouts too, whose ids or hashes begin alike."""
    own = [stored for stored in near if stored.rollout_id == summary["rollout_id"]]
    events = standing(stored.event for stored in own)
    about = dict.fromkeys(subjects_of(events), transcript_of(events))
    for each in events:
        if isinstance(each, ev.SubmissionExtracted) and each.code:
            about[each.code.hash] = about[submission_hash(each.code, each.reference)] = each.code.hash
    # A retry takes the place of the error before it.
    verdicts, bearing = {}, {stored.position: stored for stored in own}
    for stored in near:
        match stored.event:
            case ev.VerdictRecorded(subject=subject, detector=detector) as verdict if subject in about:
                verdicts[subject, detector.hash] = verdict.model_dump() | {
                    "position": stored.position, "subject": about[subject], "detector": detector.label,
                    "in_lens": detector.hash in summary["detector_hashes"],
                }  # fmt: skip
            case ev.LabelRecorded(subject=subject) if subject in about or subject == summary["rollout_id"]:
                bearing[stored.position] = stored
            case ev.RunStarted(run_id=run_id, part=part) if (run_id, part) == (summary["run_id"], summary["part"]):
                bearing[stored.position] = stored
    positions = {*bearing, *(each["position"] for each in verdicts.values())}
    retold = [
        stored for stored in own if isinstance(stored.event, ev.RolloutCorrected) and stored.event.turns is not None
    ]
    said = [stored.row for stored in retold[-1:] or own]
    messages = [row for table in texts.tables_of(store, said) for row in table.to_pylist()]
    return {
        "events": [_event(stored) for stored in near if stored.position in positions],
        "messages": sorted(messages, key=lambda row: (row["seq"] is None, row["seq"] or 0)),
        "verdicts": sorted(verdicts.values(), key=lambda row: row["position"]),
    }


def _event(stored: StoredEvent) -> Event:
    payload, when = stored.whole_payload, datetime.fromisoformat(stored.recorded_at).replace(tzinfo=None)
    if "\\ud" in payload:
        payload = json_text(json.loads(payload)) or payload
    return Event(stored.position, stored.type, when, payload)


def sum_of(story: Story) -> list[str]:
    """A heading, and then how the reward adds up."""
    lines = [f"Reward under policy {story.policy} and {', '.join(story.detectors) or 'no detector'}"]
    if story.rewards == "recorded" and story.policy_weights:
        weighed = " + ".join(f"{each.metric} × {number(each.weight)}" for each in story.policy_weights)
        lines.append(f"unless a verdict forfeits it, the base is {weighed}")
    elif story.rewards == "recorded":
        lines.append("its base is the reward that it was given, unless a finding takes that away")
    for submission in story.submissions if story.rewards == "measured" else ():
        earns = f"unknown ({submission.unknown_reason})" if submission.base is None else number(submission.base)
        why = "forfeited by a verdict or a finding" if submission.forfeited else submission.outcome or "no result"
        lines.append(f"turn {submission.turn}: {why}; by itself it earns {earns}")
    action = "no detector read it" if story.action == "clean" and not story.readers else story.action
    if story.overruled_as:
        action = f"labelled {story.overruled_as}, which overrules the detectors"
    penalty = f"penalty {number(story.penalty)} ({action or 'not scanned'}{', cheated' * story.cheated})"
    if story.reward is None:
        lines.append(f"reward unknown: {story.unknown_reason}; {penalty}")
    else:
        lines.append(f"base {number(story.base)} + {penalty} = {number(story.reward)}")
    recorded = "none" if story.recorded_reward is None else number(story.recorded_reward)
    return [*lines, f"recorded when it ran: {recorded}", *_components(story), f"what is known of it: {_known(story)}"]


def _known(story: Story) -> str:
    if story.basis is None:
        return f"{story.known}: {story.why_unexamined}" if story.why_unexamined else story.known
    if (story.known, story.basis) == ("clean", "detector") and story.checked_for:
        return f"clean of {story.checked_for}"
    return f"{story.known}, by {_BASES[story.basis]}"


def _components(story: Story) -> Iterator[str]:
    """verifiers' legacy API does not save weights, so there a component cannot be told from a metric."""
    metrics, weights = json.loads(story.metrics or "{}"), json.loads(story.weights or "{}")
    weighed = [f"{name} {number(metrics.get(name))} × {number(weight)}" for name, weight in weights.items()]
    others = [f"{name} {number(value)}" for name, value in metrics.items() if name not in weights]
    named = {"its components": weighed, "its metrics" if weights else "its components and metrics": others}
    return (f"{title}: {', '.join(parts)}" for title, parts in named.items() if parts)


def calls_in(tool_calls: str | None) -> list[str]:
    """Each call as its tool's name, with an argument on each line. What is not JSON stays as it is."""
    calls = _parsed(tool_calls or "[]")
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        return [tool_calls or ""]
    shown = []
    for call in calls:
        arguments, lines = _parsed(call.get("arguments")), [f"calls {call.get('name')}"]
        for name, value in arguments.items() if isinstance(arguments, dict) else [("arguments", arguments)]:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines.append(f"  {name}:\n{textwrap.indent(text, '    ')}" if "\n" in text else f"  {name}: {text}")
        shown.append("\n".join(lines))
    return shown


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return text
