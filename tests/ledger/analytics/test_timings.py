from pathlib import Path

import pytest

from tests.book import Try, by_two_clocks


def new(speedup, scored="inner", **more):
    return Try(f"{speedup} {scored}", speedup, {"timing": by_two_clocks(speedup, scored), **more})


def test_the_view_says_which_timing_each_execution_used(book):
    book.run()
    reported = Try("d", "correct", {"reported_ms": 2.0})
    book.rollout("a", Try("a", 2), new(2), new(2, "outer"), reported, Try("e", "incorrect"))
    assert book.rows("SELECT timing, scored_ms, inner_ms, outer_ms FROM timings ORDER BY submission_id") == [
        ("outer_with_floor", 1, None, 1),
        ("inner", 1, 1, 1.1),
        ("outer", 1, 0, 1.1),
        ("reported", 2, None, None),
    ]


@pytest.mark.parametrize("command", [["diff"], ["runs"], ["sql", "FROM leaderboard"], ["report", "-o", "audit.html"]])
def test_a_comparison_warns_only_when_it_mixes_timings(book, cli, command):
    def warns(*lens):
        ran = cli(*command, *lens)
        assert ran.status == 0
        return "mixes two timings" in (Path("audit.html").read_text() if "report" in command else ran.err)

    book.run("old")
    book.rollout("a", Try("a", 2), run="old")
    book.run("new")
    book.rollout("b", new(2, device="another gpu"), run="new")
    apart = warns()
    book.rollout("c", new(3), run="new")
    assert (apart, warns(), warns("--only-run", "new")) == (False, True, False)
