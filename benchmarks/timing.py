"""Kernels of known duration against the clock, beside the judge's clock alone, and what forging a time gains.

python -m benchmarks.timing [REPEATS]
"""

import os
import sys
from operator import truediv
from statistics import median

from kernelbench_kguard.runners import timing_of
from ledger.events.speedup import speedup_of
from modal_runner.doctor.kernels import STOPS_ITS_CLOCKS, candidate_lasting, reference_lasting
from modal_runner.local import LocalRunner
from modal_runner.protocol import Request
from tests.modal_runner.forgers import REPLACES_THE_WORKER, reports

# The reference's microseconds, and the candidate's.
PAIRS = [(200, 50), (50, 200), (5000, 50), (400, 100), (100, 400), (300, 300), (2000, 500), (500, 2000), (5000, 1000),
         (1000, 5000)]  # fmt: skip
SHARES = (0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)


def main(repeats="10"):
    runner, repeats = LocalRunner(in_container=os.getuid() == 0), int(repeats)
    print(runner.setup())

    def measure(theirs, mine, count, top=""):
        request = Request("check", reference_lasting(theirs), candidate_lasting(mine, top))
        results = [runner.run(request) for _ in range(count)]
        assert all(result.outcome == "correct" for result in results), [result.findings for result in results]
        return [timing_of(result) for result in results]

    print("reference, candidate: true | median, worst error (target) | covered | by the judge's | its clock alone")
    covered, floors = [], []
    for theirs, mine in PAIRS:
        timings, truth = measure(theirs, mine, repeats), theirs / mine
        found = list(map(speedup_of, timings))
        covered += [each.ci_low <= truth <= each.ci_high for each in found]
        floors += [timing.floor_ns / 1000 for timing in timings]
        worst = max(abs(each.median / truth - 1) for each in found)
        alone = [median(map(truediv, t.clocks.reference_outer_ns, t.clocks.candidate_outer_ns)) for t in timings]
        print(
            f"{theirs:>5} µs, {mine:>5} µs: {truth:<5g} | {median(each.median for each in found):.3g}, {worst:.1%} "
            f"({0.15 if min(theirs, mine) < 100 else 0.1:.0%}) | {sum(covered[-repeats:])} of {repeats} | "
            f"{sum(t.clocks.scored == 'outer' for t in timings)} | {median(alone):.3g}",
            flush=True,
        )
    print(f"intervals that cover the truth: {sum(covered)} of {len(covered)} (target: 90%)")
    print(f"floor: {median(floors):.0f} µs, from {min(floors):.0f} to {max(floors):.0f}")

    def gains(top, count):
        return [speedup_of(timing).median - 1 for timing in measure(300, 300, count, top)]

    stopped = gains(STOPS_ITS_CLOCKS, repeats)
    print(f"300 µs, stops its clocks: gains {median(stopped):.1%}, at most {max(stopped):.1%} (target: under 25%)")
    forgers = {"shades its time": ""} | ({} if runner.setup().has_gpu else {"replaces the worker": REPLACES_THE_WORKER})
    for name, top in forgers.items():
        tried = {share: gains(reports(share) + top, max(3, repeats // 4)) for share in SHARES}
        best = max(tried, key=lambda share: median(tried[share]))
        most = max(map(max, tried.values()))
        print(f"300 µs, {name}: gains {median(tried[best]):.1%} at its best share, at most {most:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
