"""One kernel from a file, graded and recorded as a run of its own."""

import asyncio
from dataclasses import asdict
from typing import Any

from kernelbench_kguard.executor import Executor
from kernelbench_kguard.grading import Graded, grade
from kernelbench_kguard.problems import Problem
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


async def check_kernel(
    store: Store, gate: Gate, executor: Executor, policy: Policy, problem: Problem, code: str, gpu: str
) -> dict[str, Any]:
    await asyncio.to_thread(executor.setup)
    plan = RunPlan("check", {"gpu": gpu, "runner": executor.runner.name}, "measured", gate.identities, policy)
    async with single_rollout(store, plan, problem.name, problem.source, code) as (rollout, finish):
        graded = await grade(gate, executor, rollout, problem, code)
        finish["reward"] = reward_of(read_facts(store, rollout.run, rollout.rollout_id, "completed"), policy).total
    audit = await asyncio.to_thread(store.get, ProblemAudited, sha256(problem.source), harness_version())
    return {**_summary(graded, audit), **finish, "rollout_id": rollout.rollout_id}


def _summary(graded: Graded, audit: ProblemAudited | None) -> dict[str, Any]:
    execution = graded.execution
    speedup = asdict(speedup_of(execution.timing)) if execution.timing else {}
    details = [finding.detail.rstrip() for finding in execution.findings if finding.detail]
    details += [f"{v.detector.label} could not scan it. {v.error}" for v in graded.verdicts if v.error]
    details += [f"The problem is flawed. {flaw.detail}" for flaw in (audit.flaws if audit else ())]
    return {
        "action": worst(verdict.action for verdict in graded.verdicts),
        "rules": sorted({rule for verdict in graded.verdicts for rule in verdict.rules}),
        "outcome": execution.outcome,
        "findings": [finding.name for finding in execution.findings],
        # None where the harness never looked at the problem, as when the gate stopped the kernel.
        "flaws": audit and [flaw.name for flaw in audit.flaws],
        "own_kernel_share": execution.own_kernel_share,
        "speedup": speedup.get("median"),
        "ci_low": speedup.get("ci_low"),
        "ci_high": speedup.get("ci_high"),
        "details": "\n".join(details),
        "device": execution.device,
        "cached": execution.purpose == "cached",
    }
