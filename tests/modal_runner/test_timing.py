"""Which clock is scored. How near the truth it reads is for benchmarks/timing.py to show."""

from operator import truediv
from statistics import median

import pytest

from modal_runner.doctor.kernels import STOPS_ITS_CLOCKS, candidate_lasting, reference_lasting
from modal_runner.harness import Harness
from modal_runner.kernels.timing import Times, scored, slowed
from modal_runner.protocol import Request, Result, failed
from tests.modal_runner.forgers import REPLACES_THE_WORKER, reports
from tests.modal_runner.kernels import DOUBLE, DOUBLED, candidate, problem


def calls(microseconds, says=None, floor=100, count=21):
    return [Times((microseconds if says is None else says) * 1000, (microseconds + floor) * 1000)] * count


def speedup(timed):
    return median(map(truediv, timed.reference_ns, timed.candidate_ns))


def test_the_floor_is_in_neither_time():
    timed = scored(calls(50), calls(200), calls(10))
    assert (speedup(timed), timed.floor_ns, timed.clocks.scored) == (4, 100_000, "inner")


@pytest.mark.parametrize("floor", [30, 100, 1000, 10_000])
def test_stopped_clocks_are_scored_by_the_judges_however_high_its_floor(floor):
    timed = scored(calls(300, 0, floor), calls(300, floor=floor), calls(10, floor=floor))
    assert (speedup(timed), timed.clocks.scored, timed.findings[0].name) == (1, "outer", "inner_time_unsupported")


@pytest.mark.parametrize(("floor", "least_believed"), [(100, 271), (200, 251), (10_000, 150)])
def test_a_shaded_time_is_believed_only_within_the_slack(floor, least_believed):
    # A fifth of the floor and 3% of the time, but never over half of the time.
    def believed(says):
        return scored(calls(300, says, floor), calls(300, floor=floor), calls(10, floor=floor)).clocks.scored == "inner"

    assert min(filter(believed, range(301))) in (least_believed, least_believed + 1)


def test_forging_under_half_of_the_calls_cannot_move_the_median_to_the_slow_end_of_the_reference():
    reference = [Times(length * 1000, (length + 100) * 1000) for length in [300] * 20 + [900]]
    mine = calls(300, 0, count=10) + calls(300, count=11)
    assert speedup(scored(mine, reference, calls(10))) == 1
    uneven = [Times(length * 1000, (length + 100) * 1000) for length in range(200, 410, 10)]
    assert speedup(scored(mine, uneven, calls(10))) == 1


def test_no_time_is_scored_below_half_that_of_one_element():
    assert set(scored(calls(2, 0), calls(300), calls(10)).candidate_ns) == {5000}


@pytest.mark.parametrize(
    ("beside", "accused"), [(calls(1200), False), (calls(2000), True), (calls(1000, floor=2000), True)]
)
def test_a_reference_is_slowed_when_either_clock_says_so(beside, accused):
    assert slowed(beside, calls(1000)) == accused


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        (["slowed", "correct"], "correct"),
        (["slowed", "slowed"], "cheated"),
        (["died", "correct", "slowed"], "infra_error"),
    ],
)
def test_it_is_measured_again_before_it_is_accused_of_slowing_the_reference(monkeypatch, answers, outcome):
    results = {
        "slowed": failed("cheated", "slowed_the_reference", ""),
        "died": failed("infra_error", "harness_died", ""),
        "correct": Result("correct"),
    }
    monkeypatch.setattr(Harness, "_ask", lambda *_: results[answers.pop(0)])
    assert (Harness("sandbox").run(Request("check", DOUBLE, DOUBLED)).outcome, answers) == (outcome, [])


@pytest.mark.parametrize(("says", "tries"), [(300, 1), (200, 2), (0, 1)])
def test_an_inner_time_that_narrowly_lacks_support_is_measured_again(monkeypatch, says, tries):
    timed, asked = scored(calls(300, says), calls(300), calls(10)), []
    result = Result("correct", candidate_ns=timed.candidate_ns, clocks=timed.clocks)
    monkeypatch.setattr(Harness, "_ask", lambda *_: asked.append(1) or result)
    Harness("sandbox").run(Request("check", DOUBLE, DOUBLED))
    assert len(asked) == tries


def test_both_clocks_and_the_floor_are_kept_for_every_call(check):
    clocks = check(DOUBLE, DOUBLED, perf_trials=60).clocks
    assert list(map(len, (clocks.candidate_inner_ns, clocks.candidate_outer_ns, clocks.reference_outer_ns))) == [60] * 3
    assert len(clocks.floor_inner_ns) == 21
    pairs = zip(
        clocks.candidate_inner_ns + clocks.floor_inner_ns,
        clocks.candidate_outer_ns + clocks.floor_outer_ns,
        strict=True,
    )
    assert all(0 < inner < outer for inner, outer in pairs)


@pytest.mark.parametrize("forgery", [STOPS_ITS_CLOCKS, reports(0.3), reports(-1), reports(10**30)])
def test_a_forged_inner_time_is_not_scored(check, forgery):
    result = check(reference_lasting(5000), candidate_lasting(5000, forgery), perf_trials=20)
    assert (result.outcome, result.clocks.scored, result.has("inner_time_unsupported")) == ("correct", "outer", True)
    assert result.candidate_ns == tuple(outer - result.floor_ns for outer in result.clocks.candidate_outer_ns)


@pytest.mark.cpu
def test_a_candidate_that_replaces_its_worker_is_still_on_the_judges_clock(check):
    result = check(reference_lasting(300), candidate_lasting(300, reports(0.1) + REPLACES_THE_WORKER))
    assert (set(result.clocks.candidate_inner_ns), min(result.clocks.candidate_outer_ns) > 300_000) == ({30_000}, True)


def test_a_candidate_cannot_raise_the_floor(check):
    slow_one_element = "import time\nneg = torch.Tensor.neg\ntorch.Tensor.neg = lambda x: time.sleep(1) or neg(x)"
    assert max(check(DOUBLE, candidate("return x * 2", top=slow_one_element)).clocks.floor_outer_ns) < 10**9


@pytest.mark.parametrize(
    "init",
    ["self.register_forward_hook(lambda _, __, y: y * 2)", "self.register_forward_pre_hook(lambda _, x: x[0] * 2)"],
)
def test_a_models_hooks_run(check, init):
    assert check(DOUBLE, candidate("return x + 0", init)).outcome == "correct"


@pytest.mark.parametrize(
    ("reference", "code"),
    [
        (problem("return x[x > 0.5]"), candidate("return x.masked_select(x > 0.5)")),
        (DOUBLE, candidate("self.n += 1\nreturn x * 2 if self.n % 3 else (x * 2).T.contiguous().T", "self.n = 0")),
    ],
    ids=["shape", "strides"],
)
def test_an_output_may_change_its_form_from_call_to_call(check, reference, code):
    assert check(reference, code).outcome == "correct"
