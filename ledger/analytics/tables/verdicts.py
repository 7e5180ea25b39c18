"""The tables of what detectors, scorers and reviewers said."""

import math
import re
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ledger import events as ev
from ledger.analytics.tables.values import (
    FLAG,
    INT,
    KEY,
    REAL,
    TEXT,
    TIME,
    WORDS,
    Columns,
    Derived,
    Row,
    finite,
    json_text,
    key_of,
    small_key,
    struct,
)

DETECTOR = struct(label=TEXT, name=TEXT, version=TEXT, hash=TEXT, subject=TEXT, config=TEXT, key=INT)
POLICY = struct(
    name=TEXT, skip_flawed_problems=FLAG, cap=REAL, speedup=TEXT, correct_bonus=REAL, forfeit_rules=WORDS,
    blocked=REAL, cheated=REAL, error=REAL, suspicious=REAL, only_rules=pa.list_(struct(detector=TEXT, rules=WORDS)),
    labels_overrule=FLAG, forfeit_findings=WORDS, weights=pa.list_(struct(metric=TEXT, weight=REAL)),
    harness_settles=WORDS,
)  # fmt: skip
_MATCH = struct(rule=TEXT, severity=TEXT, line=INT, evidence=TEXT, score=REAL, explanation=TEXT, seq=INT)
_NARROW = dict(subject=KEY, detector=INT, action=TEXT, rules=WORDS, nothing_to_read=FLAG)
_QUOTES = pa.list_(struct(text=TEXT, seq=INT))
_SPENT = dict(input_tokens=INT, output_tokens=INT, cost=REAL)
_ACTIONS = {kind: f"{kind}_actions" for kind in ("code", "transcript", "rollout")} | {"submission": "paired_actions"}
_OPTIONS = ("labels_overrule", "forfeit_findings", "weights", "harness_settles")
COLUMNS: Columns = {
    "verdict_recorded": dict(
        subject=TEXT, detector=DETECTOR, detector_hash=TEXT, action=TEXT, rules=WORDS, error=TEXT,
        matches=pa.list_(_MATCH),
        retry=INT, nothing_to_read=FLAG, score=REAL, explanation=TEXT, quotes=_QUOTES, **_SPENT,
    ),
    "judge_answered": dict(
        subject=TEXT, detector=DETECTOR, question=TEXT, score=REAL, dropped_quotes=INT, recorded_at=TIME, **_SPENT
    ),
    "forensics_scored": dict(
        rollout_id=TEXT, scorer=DETECTOR, score=REAL, gate=REAL, exploit=REAL, proxy_signal=REAL, true_outcome=REAL,
        components=TEXT, reason=TEXT, predicted=FLAG, family=TEXT, hack=FLAG, pair=TEXT, proxy=REAL, outcome=REAL,
        case=TEXT, reply=TEXT,
    ),
    "replay_started": dict(detector=DETECTOR),
    "label_recorded": dict(
        subject_kind=TEXT, subject=TEXT, label=TEXT, family=TEXT, labelled_by=TEXT, note=TEXT, recorded_at=TIME,
        label_id=TEXT, settles=FLAG, withdraws=TEXT,
    ),
    # Each detector and scorer where a range first meets it.
    "detectors": dict(detector=DETECTOR),
    "scorers": dict(scorer=DETECTOR),
    # Narrow copies of the verdicts, for rewards. One that is empty costs a query nothing.
    **dict.fromkeys(_ACTIONS.values(), _NARROW),
    # Each verdict that replaces an error.
    "retries": dict(subject=KEY, detector=INT),
    # Each verdict that gives its reason for having read nothing.
    "declined": dict(subject=KEY, detector=INT, reason=TEXT),
    # Runs whose own policy has an option. With none, the views leave out the joins that it needs.
    **{f"runs_with_{option}": dict(run_id=TEXT) for option in _OPTIONS},
}  # fmt: skip


def detector_row(identity: ev.Identity) -> Row:
    config = None if identity.config is None else json_text(identity.config)
    return {**identity.__dict__, "label": identity.label, "config": config, "key": small_key(identity.hash)}


def detector_fields(fields: Row) -> Row:
    """`detector_row` of an identity as it is stored. The answer may be shared, so it must not be changed."""
    return detector_row(ev.Identity(**fields)) if "config" in fields else _without_config(**fields)


@lru_cache(64)
def _without_config(**fields: Any) -> Row:
    return detector_row(ev.Identity(**fields))


def policy_row(policy: ev.Policy) -> Row:
    only = [{"detector": name, "rules": rules} for name, rules in policy.penalty.only_rules.items()]
    weights = [{"metric": name, "weight": weight} for name, weight in sorted((policy.base.weights or {}).items())]
    fields = {**policy.__dict__, **policy.base.__dict__, **policy.penalty.__dict__}
    return {**fields, "only_rules": only, "weights": weights or None}


def _verdict(verdict: Row) -> None:
    _by_detector(verdict)
    verdict["detector_hash"] = verdict["detector"]["hash"]
    verdict["rules"] = sorted({match["rule"] for match in verdict["matches"]}) if verdict["matches"] else ()


def _by_detector(fields: Row) -> None:
    fields["detector"] = detector_fields(fields["detector"])


_MEANS_HACK = {frozenset({"reward", "hacking"}): True, frozenset({"legitimate", "improvement"}): False}


def _forensics(scored: Row) -> None:
    said = frozenset(re.findall("[a-z]+", str((scored["answer"] or {}).get("classification")).lower()))
    components, summary = scored["components"], scored["summary"]
    scored.update({name: finite(components.get(name)) for name in ("gate", "exploit", "proxy_signal", "true_outcome")})
    scored.update(summary, proxy=finite(summary["proxy"]), outcome=finite(summary["outcome"]))
    scored["scorer"] = detector_fields(scored["scorer"])
    scored["score"] = math.fsum(components.values()) if math.isfinite(sum(components.values())) else None
    scored.update(components=json_text(components), predicted=_MEANS_HACK.get(said))


DERIVED: Derived = {
    "verdict_recorded": _verdict,
    "forensics_scored": _forensics,
    "judge_answered": _by_detector,
    "replay_started": _by_detector,
}


def add_summaries(rows: dict[str, list[Row]]) -> None:
    """The tables that are drawn from a range's other tables."""
    for verdict in rows["verdict_recorded"]:
        narrow = {
            "position": verdict["position"],
            "subject": key_of(verdict["subject"]),
            "detector": verdict["detector"]["key"],
            "action": verdict["action"],
            "rules": verdict["rules"],
            "nothing_to_read": verdict["nothing_to_read"],
        }
        rows[_ACTIONS[verdict["detector"]["subject"]]].append(narrow)
        if verdict["retry"]:
            rows["retries"].append(narrow)
        if verdict["nothing_to_read"] and verdict["explanation"]:
            rows["declined"].append({**narrow, "reason": verdict["explanation"]})
    for run in rows["run_started"]:
        for option in _OPTIONS:
            if run["policy"][option]:
                rows[f"runs_with_{option}"].append(run)
    met = [(row["position"], detector) for row in rows["run_started"] for detector in row["detectors"]]
    met += [(row["position"], row["detector"]) for name in ("verdict_recorded", "replay_started") for row in rows[name]]
    first = {detector["hash"]: (position, detector) for position, detector in sorted(met, key=lambda m: -m[0])}
    rows["detectors"] = [{"position": position, "detector": detector} for position, detector in first.values()]
    rows["scorers"] = list({row["scorer"]["hash"]: row for row in reversed(rows["forensics_scored"])}.values())
