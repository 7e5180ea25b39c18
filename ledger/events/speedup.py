"""A speedup and its interval, from raw samples. The environment and the projection both call this."""

import math
from dataclasses import dataclass
from functools import cache
from operator import truediv
from statistics import median

from ledger.events.executions import Timing

# Two processes that run the same code differ steadily by up to this much, through where their memory happens to lie.
# No number of samples averages that out.
_BETWEEN_PROCESSES = 1.01


@dataclass(frozen=True, slots=True)
class Speedup:
    median: float
    # Unknown with fewer than six pairs: no two of five samples bracket a median 95% of the time.
    ci_low: float | None
    ci_high: float | None


@cache
def _outside(count: int) -> int:
    """How many sorted samples lie beyond each end of a 95% interval for their median; -1 if there is none."""
    rank, tail = 0, 1
    while 40 * tail <= 2**count:
        rank += 1
        tail += math.comb(count, rank)
    return rank - 1


def speedup_of(timing: Timing) -> Speedup:
    """The median of the paired ratios, with a distribution-free 95% interval widened by 1% each way."""
    ratios = sorted(map(truediv, timing.reference_ns, timing.candidate_ns))
    outside = _outside(len(ratios))
    if outside < 0:
        return Speedup(median(ratios), None, None)
    return Speedup(median(ratios), ratios[outside] / _BETWEEN_PROCESSES, ratios[-1 - outside] * _BETWEEN_PROCESSES)
