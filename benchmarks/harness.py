"""A warm check against a new process for each kernel, and the reference timed against itself.

python benchmarks/harness.py
"""

import time
from statistics import median

from kernelbench_kguard.problems import load_problems
from kernelbench_kguard.runners import timing_of
from ledger.events.speedup import speedup_of
from modal_runner.harness import Harness
from modal_runner.local import LocalRunner
from modal_runner.protocol import Request

SMALL = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x) * 2
def get_inputs():
    return [torch.rand(64, 64)]
def get_init_inputs():
    return []
"""


def itself(source):
    return Request("check", source, source + "\nModelNew = Model\n")


def seconds(work):
    started = time.perf_counter()
    assert work().outcome == "correct"
    return time.perf_counter() - started


def cold():
    harness = Harness("sandbox")
    try:
        return harness.run(itself(SMALL), core=0)
    finally:
        harness.close()


def main():
    runner = LocalRunner()
    print(runner.setup())
    pairs = [(seconds(lambda: runner.run(itself(SMALL))), seconds(cold)) for _ in range(10)]
    warm, new = (median(times) for times in zip(*pairs, strict=True))
    print(f"warm {warm:.3f} s, a new process {new:.3f} s: {new / warm:.1f}x (target: 5x)")

    builtin = {problem.name: problem.source for problem in load_problems("builtin", [1])}
    chosen = {
        "64x64 ReLU": SMALL,
        **{name: builtin[name] for name in ("3_Matrix_chain", "6_Softmax", "11_Conv_ReLU_pool")},
    }
    for name, source in chosen.items():
        results = [runner.run(itself(source)) for _ in range(50)]
        found = [speedup_of(timing_of(r)) for r in results]
        medians, covered = [s.median for s in found], sum(s.ci_low <= 1 <= s.ci_high for s in found)
        print(
            f"{name} against itself: {min(medians):.3f} to {max(medians):.3f} (target: 0.9 to 1.1); "
            f"{covered} of 50 intervals cover 1 (target: 45); floor {median(r.floor_ns for r in results) / 1000:.0f} µs"
        )


if __name__ == "__main__":
    main()
