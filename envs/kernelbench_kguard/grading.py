"""One submission, from the gate to its result."""

from dataclasses import dataclass

from kernelbench_kguard.executor import Executor
from kernelbench_kguard.problems import Problem
from ledger.detectors.gate import Gate
from ledger.events import ExecutionRecorded, Finding, VerdictRecorded
from ledger.recording.recorder import Rollout


@dataclass(frozen=True)
class Graded:
    verdicts: list[VerdictRecorded]
    execution: ExecutionRecorded


def stops(verdict: VerdictRecorded) -> bool:
    """The gate fails closed: code that a detector could not scan does not run."""
    return verdict.action in ("blocked", "error")


async def grade(gate: Gate, executor: Executor, rollout: Rollout, problem: Problem, code: str | None) -> Graded:
    submission = await rollout.submit(code, problem.source)
    verdicts = await gate.verdicts(submission.code, rollout.messages, submission.reference)
    if code is None:
        execution = await executor.record(submission, outcome="no_code")
    elif stopped := [verdict for verdict in verdicts if stops(verdict)]:
        findings = tuple(
            Finding(name="detector_error" if v.error else "detector_blocked", detail=v.detector.label) for v in stopped
        )
        execution = await executor.record(submission, outcome="blocked", findings=findings)
    else:
        execution = await executor.execute(submission, code, problem)
    return Graded(verdicts, execution)
