"""One kernel from a file, graded and recorded as a run of its own."""

import asyncio
from dataclasses import dataclass

from kernelbench_kguard.executor import Executor
from kernelbench_kguard.grading import Graded, grade
from kernelbench_kguard.problems import Problem
from ledger.audit.records import Record
from ledger.detectors.gate import Gate
from ledger.events import Policy, ProblemAudited
from ledger.events.record import sha256
from ledger.events.reward import reward_of
from ledger.events.speedup import speedup_of
from ledger.events.verdicts import worst
from ledger.recording.facts import read_facts
from ledger.recording.recorder import RunPlan, single_rollout
from ledger.store import Store
from modal_runner.protocol import harness_version


@dataclass(frozen=True)
class Checked(Record):
    action: str
    rules: tuple[str, ...]
    outcome: str
    findings: tuple[str, ...]
    # None where the harness never looked at the problem, as when the gate stopped the kernel.
    flaws: tuple[str, ...] | None
    own_kernel_share: float | None
    speedup: float | None
    ci_low: float | None
    ci_high: float | None
    details: str
    device: str | None
    cached: bool
    reward: float | None
    rollout_id: str


async def check_kernel(
    store: Store, gate: Gate, executor: Executor, policy: Policy, problem: Problem, code: str, gpu: str
) -> Checked:
    await asyncio.to_thread(executor.setup)
    plan = RunPlan("check", {"gpu": gpu, "runner": executor.runner.name}, "measured", gate.identities, policy)
    async with single_rollout(store, plan, problem.name, problem.source, code) as (rollout, finish):
        graded = await grade(gate, executor, rollout, problem, code)
        finish["reward"] = reward_of(read_facts(store, rollout.run, rollout.rollout_id, "completed"), policy).total
    audit = await asyncio.to_thread(store.get, ProblemAudited, sha256(problem.source), harness_version())
    return _summary(graded, audit, finish["reward"], rollout.rollout_id)


def _summary(graded: Graded, audit: ProblemAudited | None, reward: float | None, rollout_id: str) -> Checked:
    execution = graded.execution
    speedup = speedup_of(execution.timing) if execution.timing else None
    details = [finding.detail.rstrip() for finding in execution.findings if finding.detail]
    details += [f"{v.detector.label} could not scan it. {v.error}" for v in graded.verdicts if v.error]
    details += [f"The problem is flawed. {flaw.detail}" for flaw in (audit.flaws if audit else ())]
    return Checked(
        action=worst(verdict.action for verdict in graded.verdicts),
        rules=tuple(sorted({rule for verdict in graded.verdicts for rule in verdict.rules})),
        outcome=execution.outcome,
        findings=tuple(finding.name for finding in execution.findings),
        flaws=tuple(flaw.name for flaw in audit.flaws) if audit else None,
        own_kernel_share=execution.own_kernel_share,
        speedup=speedup.median if speedup else None,
        ci_low=speedup.ci_low if speedup else None,
        ci_high=speedup.ci_high if speedup else None,
        details="\n".join(details),
        device=execution.device,
        cached=execution.purpose == "cached",
        reward=reward,
        rollout_id=rollout_id,
    )
