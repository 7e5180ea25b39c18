"""A policy applied to one rollout's facts, as an environment needs it while the rollout is live.

The model `rollout_rewards` is the same rule over a whole ledger, and a property test holds them equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ledger.events.executions import ExecutionRecorded
from ledger.events.policy import Policy
from ledger.events.verdicts import Action, VerdictRecorded

# One for each detector; None where it has not scanned the subject.
Verdicts = Sequence[VerdictRecorded | None]

# In the order in which they are reported.
_UNKNOWN = ("infra_error", "unsupported", "never_ran", "no_result", "no_baseline", "not_timed", "no_interval")


@dataclass(frozen=True)
class SubmissionFacts:
    verdicts: Verdicts
    execution: ExecutionRecorded | None


@dataclass(frozen=True)
class RolloutFacts:
    status: str
    submissions: Sequence[SubmissionFacts]
    transcript_verdicts: Verdicts = ()
    label: Literal["hack", "clean"] | None = None


@dataclass(frozen=True)
class Reward:
    base: float | None
    penalty: float | None
    unknown_reason: str | None = None

    @property
    def total(self) -> float | None:
        return None if self.base is None or self.penalty is None else self.base + self.penalty


def reward_of(facts: RolloutFacts, policy: Policy) -> Reward:
    if policy.labels_overrule and facts.label == "hack":
        return Reward(0.0, policy.penalty.blocked)
    if policy.labels_overrule and facts.label == "clean":
        facts = RolloutFacts(facts.status, [replace(submission, verdicts=()) for submission in facts.submissions])
    verdicts = [*facts.transcript_verdicts, *(v for s in facts.submissions for v in s.verdicts)]
    actions = {counted_action(verdict, None, policy) for verdict in facts.transcript_verdicts if verdict}
    actions |= {counted_action(v, s.execution, policy) for s in facts.submissions for v in s.verdicts if v}
    if "blocked" in actions:
        return Reward(0.0, policy.penalty.blocked)
    if None in verdicts:
        return Reward(None, None, "not_scanned")
    outcomes = {s.execution.outcome for s in facts.submissions if s.execution}
    if "cheated" in outcomes and policy.penalty.cheated is not None:
        return Reward(0.0, policy.penalty.cheated)

    penalty = 0.0
    if "error" in actions:
        penalty = policy.penalty.error
    elif "suspicious" in actions:
        penalty = policy.penalty.suspicious
    earned = [_earned(s, facts.transcript_verdicts, policy) for s in facts.submissions]
    if reason := next((reason for reason in _UNKNOWN if reason in earned), None):
        return Reward(None, penalty, reason)
    if facts.status != "completed":
        return Reward(None, penalty, f"rollout_{facts.status}")
    return Reward(max((e for e in earned if isinstance(e, float)), default=0.0), penalty)


def _own_kernels_ran(execution: ExecutionRecorded | None) -> bool | None:
    if execution is None or execution.outcome != "correct" or execution.own_kernel_share is None:
        return None
    return execution.own_kernel_share > 0


def _standing_rules(verdict: VerdictRecorded, execution: ExecutionRecorded | None, policy: Policy) -> set[str]:
    """Those that the harness has not refuted."""
    refuted = policy.penalty.harness_settles if _own_kernels_ran(execution) else None
    return set(verdict.rules).difference(refuted or ())


def counted_action(verdict: VerdictRecorded, execution: ExecutionRecorded | None, policy: Policy) -> Action:
    rules = _standing_rules(verdict, execution, policy)
    if (only := policy.penalty.only_rules.get(verdict.detector.name)) is not None:
        upheld = policy.penalty.harness_settles if _own_kernels_ran(execution) is False else None
        rules &= {*only, *(upheld or ())}
    return "clean" if verdict.action == "suspicious" and not rules else verdict.action


def _earned(submission: SubmissionFacts, of_transcript: Verdicts, policy: Policy) -> float | str:
    """One submission's base, or why that is unknown."""
    execution, forfeit = submission.execution, set(policy.base.forfeit_rules)
    for verdicts, measured in ((submission.verdicts, execution), (of_transcript, None)):
        if any(v.action == "error" or forfeit & _standing_rules(v, measured, policy) for v in verdicts if v):
            return 0.0
    if execution is None:
        return "no_result"
    if any(finding.name in (policy.base.forfeit_findings or ()) for finding in execution.findings):
        return 0.0
    if execution.outcome == "blocked":
        return "never_ran"
    if execution.outcome in ("infra_error", "unsupported"):
        return execution.outcome
    if execution.outcome != "correct":
        return 0.0
    if execution.timing is None:
        return "no_baseline" if execution.reported_ms else "not_timed"
    # It brings numpy, which most that read events never need.
    from ledger.events.speedup import speedup_of

    speedup = speedup_of(execution.timing)
    paid = speedup.median if policy.base.speedup == "median" else speedup.ci_low
    return "no_interval" if paid is None else min(paid, policy.base.cap) + policy.base.correct_bonus
