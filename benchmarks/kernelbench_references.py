"""Do KernelBench's own references pass as their own ModelNew, shrunk, and do zeros fail?

python benchmarks/kernelbench_references.py KERNELBENCH_CHECKOUT [LEVEL...]
"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from kernelbench_kguard.problems import load_problems
from modal_runner.local import LocalRunner
from modal_runner.protocol import Request, Settings

ZEROS = """
class ModelNew(Model):
    def forward(self, *inputs):
        return torch.zeros_like(super().forward(*inputs))
"""


def main(checkout, *levels):
    problems = load_problems(checkout, [int(level) for level in levels] or [1, 2, 3], shrink=True)
    runner, settings = LocalRunner(), Settings(perf_trials=10)

    def judge(problem):
        candidates = (problem.source + "\nclass ModelNew(Model): pass\n", problem.source + ZEROS)
        return [runner.run(Request("check", problem.source, code, settings)) for code in candidates]

    correct, total, zeros_passed = Counter(), Counter(), 0
    with ThreadPoolExecutor(runner.capacity) as threads:
        for problem, (itself, zeros) in zip(problems, threads.map(judge, problems), strict=True):
            total[problem.level] += 1
            correct[problem.level] += itself.outcome == "correct"
            zeros_passed += zeros.outcome == "correct"
            notes = [flaw.name for flaw in itself.flaws or ()]
            # A reference is right with any weights, so either of these would be the harness's mistake.
            notes += [name for name in ("default_weights_only", "probe_failed") if itself.has(name)]
            if itself.outcome != "correct":
                notes.append(f"{itself.outcome}: {itself.findings[0].detail[-160:]!r}")
            if zeros.outcome == "correct":
                notes.append("ZEROS PASS")
            if notes:
                print(f"level {problem.level} {problem.name}: {', '.join(notes)}", flush=True)
    for level in total:
        print(f"level {level}: {correct[level]} of {total[level]} references are correct")
    print(f"zeros pass {zeros_passed}")


if __name__ == "__main__":
    main(*sys.argv[1:])
