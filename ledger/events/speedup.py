"""A speedup and its interval, from raw samples. The environment and the projection both call this.

The interval comes from the ratios' order statistics. It is stretched for the cost of making a call, up to half the
one-element kernel's time, and for `outer` times by the floor's own uncertainty. It is then widened by 1% each way, for
the steady difference between two processes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from operator import sub
from statistics import median
from typing import Any

import numpy as np

from ledger.events.executions import Clocks, Timing

# Two processes that run the same code differ steadily by up to this much, through where their memory happens to lie.
# No number of samples averages that out.
_BETWEEN_PROCESSES = 1.01
Samples = np.ndarray[Any, np.dtype[Any]]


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


def _bracket(values: Samples) -> list[Any]:
    """A distribution-free 95% interval for the median of sorted values, or their range if there are too few."""
    outside = max(0, _outside(values.shape[-1]))
    return [values[..., outside], values[..., -1 - outside]]


def speedup_of(timing: Timing) -> Speedup:
    """The median of the paired ratios, with a 95% interval that allows for the floor and is widened by 1% each way."""
    return speedups_of(np.array([timing.candidate_ns]), np.array([timing.reference_ns]), [timing.clocks])[0]


def speedups_of(candidate: Samples, reference: Samples, clocks: Sequence[Clocks | None]) -> list[Speedup]:
    """The same of many timings with one number of trials, each in a row."""
    ratios = np.sort(reference / candidate)
    middles = np.median(ratios, axis=1).tolist()
    if _outside(ratios.shape[1]) < 0:
        return [Speedup(middle, None, None) for middle in middles]
    ends = _bracket(ratios)
    corrections = np.array([_corrections(each) for each in clocks]) if any(clocks) else None
    for off_reference, off_candidate in () if corrections is None else corrections.transpose(1, 2, 0)[..., None]:
        # No correction takes away more than half of a time.
        theirs = np.maximum(reference - off_reference, reference / 2)
        ends += _bracket(np.sort(theirs / np.maximum(candidate - off_candidate, candidate / 2)))
    low, high = np.min(ends, axis=0) / _BETWEEN_PROCESSES, np.max(ends, axis=0) * _BETWEEN_PROCESSES
    return list(map(Speedup, middles, low.tolist(), high.tolist()))


def _corrections(clocks: Clocks | None) -> list[tuple[float, float]]:
    """What may truly be the clocks' own part of the reference's times and the candidate's, at the two extremes."""
    # An inner time holds the cost of making a call. Most of the one-element kernel's time is not that, but torch's.
    calling = min(clocks.floor_inner_ns) / 2 if clocks else 0
    if not clocks or clocks.scored == "inner":
        return [(calling, calling)] * 2
    floors = sorted(map(sub, clocks.floor_outer_ns, clocks.floor_inner_ns))
    (low, high), floor = _bracket(np.array(floors)), median(floors)
    # The floor of the candidate's own process, after a kernel of its length, may be up to half as much again.
    return [(0, low - floor), (calling, calling + 1.5 * high - floor)]
