import random

import pytest

from ledger.events import Timing
from ledger.events.speedup import Speedup, speedup_of
from tests.book import by_two_clocks


def of(ratios):
    return speedup_of(Timing(candidate_ns=[1000] * len(ratios), reference_ns=[round(1000 * r) for r in ratios]))


def test_the_interval_of_100_pairs_is_the_40th_to_the_61st_ratio_and_1_percent_more():
    assert of(list(range(100, 0, -1))) == Speedup(50.5, 40 / 1.01, 61 * 1.01)


def test_six_pairs_are_the_fewest_that_give_an_interval():
    assert of([1, 2, 3, 4, 5]) == Speedup(3, None, None)
    assert of([1, 2, 3, 4, 5, 6]) == Speedup(3.5, 1 / 1.01, 6 * 1.01)


def test_an_inner_times_interval_allows_for_the_cost_of_a_call_in_both_times():
    found = speedup_of(by_two_clocks(4))
    assert (found.median, found.ci_low, found.ci_high) == pytest.approx(
        (4, 3.6 / 1.01, (4400 - 10) / (1000 - 10) * 1.01)
    )


def test_an_outer_times_interval_allows_for_the_floors_uncertainty():
    # Nine floors, from 96 to 104 µs, put their median between 97 and 103.
    found = speedup_of(by_two_clocks(4, "outer"))
    assert (found.ci_low, found.ci_high) == pytest.approx((3600 / 1003 / 1.01, 4390 / (990 - 54.5) * 1.01))


def test_a_slow_moment_that_hits_both_sides_cancels():
    timing = Timing(candidate_ns=[10, 10, 500, 900, 700, 10], reference_ns=[20, 20, 1000, 1800, 1400, 20])
    assert speedup_of(timing) == Speedup(2, 2 / 1.01, 2.02)


def test_the_interval_covers_the_true_median_of_skewed_noise_95_times_in_100():
    noise = random.Random(0)
    found = [of([3 * noise.lognormvariate(0, 0.5) for _ in range(40)]) for _ in range(1000)]
    assert 940 <= sum(s.ci_low <= 3 <= s.ci_high for s in found) <= 980
