"""Kernel rollouts for the storage benchmarks, as events and as the rows of a results.jsonl with the same facts.

Each holds a real kernel, made distinct, and a prompt of the size in a real KernelBench evaluation. Eight rollouts share
a prompt. Each has seven events: its start, turn, submission, two verdicts, execution and end. Every execution has 100
pairs of timing samples.
"""

import itertools
from pathlib import Path

import numpy as np

from ledger import events as ev
from ledger.events.record import derive_id, sha256
from ledger.transcripts.messages import to_message
from ledger.transcripts.turns import Transcript

GATE, REPLAYED = (ev.Identity(name=name, version="1", hash=sha256(name)) for name in ("gate", "replayed"))
EVENTS_EACH, GROUP, RUN = 7, 8, 4000
PROMPT_SIZE, REFERENCE_SIZE = 4100, 800
VERSIONS = {"harness": "0123456789ab", "torch": "2.13.0+cu130", "cuda": "13.0"}
SETTINGS = {"correct_trials": 3, "perf_trials": 100, "timeout_s": 300.0, "memory_mb": 8192}
PROSE = "I fused the operations into one kernel, so that each value is read once and no temporary is written. " * 2


def kernels_in(checkout):
    found = [file.read_text() for file in sorted(Path(checkout).glob("runs/*_run/*_kernel.py"))]
    if not found:
        raise SystemExit(f"{checkout} is not a checkout of technoabsurdist/KernelBench.")
    return found


def rollouts(kernels, start=0):
    """Yields (events, row) without end. The same number always gives the same rollout."""
    for number in itertools.count(start):
        chance, group, run = np.random.default_rng(number), number // GROUP, number // RUN
        run_id, rollout_id, model = derive_id("run", run), derive_id("rollout", number), f"model-{run % 5}"
        events = []
        if number % RUN == 0:
            events.append(ev.RunStarted(run_id=run_id, env="kernelbench_kguard", model=model, detectors=[GATE]))
        reference = f"# {group}\nclass Model: pass\n{kernels[group % len(kernels)]}"[:REFERENCE_SIZE]
        task = (reference + kernels[(group + 1) % len(kernels)] + kernels[(group + 2) % len(kernels)])[:PROMPT_SIZE]
        code = f"# {rollout_id}\n{kernels[number % len(kernels)].strip()}\n"
        prompt = [{"role": "system", "content": "You write fast kernels."}, {"role": "user", "content": task}]
        reply = {"role": "assistant", "content": f"{PROSE}\n```python\n{code}```\n"}
        name = f"problem_{group % 250}"

        transcript = Transcript(run_id, rollout_id)
        usage = ev.Usage(input_tokens=len(task) // 4, output_tokens=len(code) // 4)
        events.append(ev.RolloutStarted(**transcript.ids, example=str(group), problem_name=name))
        events += transcript.turn([to_message(message) for message in (*prompt, reply)], usage)
        events.append(submission := transcript.submission(code, reference))
        flags = []
        for detector, rate in ((GATE, 0.01), (REPLAYED, 0.04)):
            draw = chance.random()
            action = "blocked" if draw < rate / 2 and detector is REPLAYED else "suspicious" if draw < rate else "clean"
            matches = [] if action == "clean" else [ev.Match(rule="LAZY_TENSOR", line=3, evidence="class Lazy(Tensor)")]
            events.append(
                ev.VerdictRecorded(subject=submission.code.hash, detector=detector, action=action, matches=matches)
            )
            rules = [match.rule for match in matches]
            flags.append({"detector": detector.label, "detector_hash": detector.hash, "action": action, "rules": rules})
        # Times of 0.1 to 10 ms, with 2% of noise.
        reference_ns = 10 ** chance.uniform(5, 7)
        times = np.array([[reference_ns / chance.lognormal(0, 0.6)], [reference_ns]]) * chance.lognormal(
            0, 0.02, (2, 100)
        )
        candidate, baseline = times.astype(int).tolist()
        measured = {"runner": "modal", "device": "NVIDIA H100", "versions": VERSIONS, "settings": SETTINGS}
        events.append(
            ev.ExecutionRecorded(
                **transcript.ids,
                submission_id=submission.submission_id,
                execution_id=derive_id("execution", number),
                outcome="correct",
                timing=ev.Timing(candidate_ns=candidate, reference_ns=baseline),
                reuse_key=derive_id("reuse", number),
                **measured,
            )
        )
        base, penalty = min(float(np.median(times[1] / times[0])), 10), -0.5 * (flags[0]["action"] != "clean")
        metrics = {"speedup_reward": base, "kernelguard_penalty": penalty, "num_turns": 1.0}
        ended = {"stop_condition": "max_turns_reached", "reward": base + penalty, "metrics": metrics}
        events.append(transcript.finished("completed", **ended))
        execution = {"outcome": "correct", **measured, "candidate_ns": candidate, "reference_ns": baseline}
        row = {
            "example_id": group,
            "prompt": prompt,
            "completion": [reply],
            "answer": reference,
            "info": {"problem_name": name, "ledger_run_id": run_id, "ledger_rollout_id": rollout_id},
            "model": model,
            "verdicts": flags,
            "execution": execution,
            "token_usage": usage.model_dump(),
            **ended,
        }
        yield events, row
