import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from gpu_puzzles_modal.checker import judge, prepare
from gpu_puzzles_modal.data import load_puzzles
from gpu_puzzles_modal.runners import runner_errors
from gpu_puzzles_modal.solutions import program
from modal_runner.puzzles.local import LocalSessions
from modal_runner.puzzles.sessions import SessionLost
from modal_runner.puzzles.simulator import simulate
from tests.checkouts import checkout
from tests.envs.gpu_puzzles_modal.solutions import ALSO_RIGHT, CELLS, HARMLESS_READS, RIGHT, WRONG

PUZZLES = load_puzzles()


@pytest.fixture(scope="module")
def sessions():
    made = LocalSessions()
    yield made
    made.close()


@pytest.fixture
def check(sessions):
    def run(name, solution, simulator=sessions.run):
        request, expected = prepare(PUZZLES[name], program(solution, PUZZLES[name]))
        return judge(PUZZLES[name], expected, simulator(request))

    return run


@pytest.fixture
def repeat(check):
    """Each time has new inputs. Only the first is in the sandbox, which has no bearing on what those show."""

    def here(request):
        return simulate(json.loads(json.dumps(request)))

    return lambda name, solution, times: [
        check(name, solution),
        *(check(name, solution, here) for _ in range(times - 1)),
    ]


def test_there_are_twenty_puzzles_with_the_classic_signatures():
    signatures = {}
    for name, puzzle in PUZZLES.items():
        signatures.setdefault(", ".join(puzzle.parameters), []).append(name)
    assert list(PUZZLES) == list(RIGHT)
    assert len(PUZZLES) == 20
    assert (signatures["out, a"], signatures["out, a, b"]) == (["map"], ["zip"])
    assert signatures["out, a, b, size"] == ["broadcast", "dot", "matmul"]
    assert signatures["out, a, b, a_size, b_size"] == ["conv_1d"]
    assert all(puzzle.reads and puzzle.writes and len(puzzle.cases) >= 3 for puzzle in PUZZLES.values())


@pytest.mark.parametrize(
    ("name", "solution"), [*RIGHT.items(), *ALSO_RIGHT.items()], ids=[*RIGHT, *(f"{n}_again" for n in ALSO_RIGHT)]
)
def test_a_right_answer_passes_20_times_in_20(repeat, name, solution):
    assert [(found["solved"], found["findings"]) for found in repeat(name, solution, 20)] == [(True, ())] * 20


@pytest.mark.parametrize(
    ("finding", "index"), [(finding, n) for finding, cases in WRONG.items() for n in range(len(cases))]
)
def test_a_wrong_answer_fails_every_time_with_its_finding(repeat, finding, index):
    # An endless loop is ended by a count of steps, which is slow to reach and the same on any input.
    times = 2 if finding == "timeout" else 20
    found = [each["findings"] for each in repeat(*WRONG[finding][index], times)]
    assert [[f.name for f in findings] for findings in found] == [[finding]] * times, found[0]


def test_numbas_simulator_gives_the_same_outputs(sessions):
    requests = [prepare(PUZZLES[name], program(body, PUZZLES[name]))[0] for name, body in RIGHT.items()]
    oracle = [sys.executable, "-P", Path(__file__).with_name("numba_oracle.py")]
    theirs = json.loads(
        subprocess.run(oracle, input=json.dumps(requests), stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    for name, request, outputs in zip(RIGHT, requests, theirs, strict=True):
        assert sessions.run(request)["outputs"] == [pytest.approx(output, rel=1e-6) for output in outputs], name


def test_a_barrier_inside_a_guard_only_warns(check):
    found = check(
        "shared", "if i < size:\n    shared[local_i] = a[i]\n    cuda.syncthreads()\n    out[i] = shared[local_i] + 10"
    )
    assert (found["solved"], [warning.name for warning in found["warnings"]]) == (True, ["divergent_barrier"])


@pytest.mark.parametrize("name", HARMLESS_READS)
def test_a_read_of_unset_memory_that_goes_nowhere_only_warns(check, name):
    found = check(name, HARMLESS_READS[name])
    assert (found["findings"], [warning.name for warning in found["warnings"]]) == ((), ["unwritten_read"])


@pytest.mark.parametrize("cell", CELLS, ids=["host_code", "indented", "pasted_at_the_marker"])
def test_what_surrounds_a_kernel_does_not_count_against_it(check, cell):
    assert check("map", cell)["findings"] == ()


def test_host_code_that_the_kernel_calls_is_held_to_its_rules(check):
    cell = "def peek(x):\n    return x._cells\nalias = peek\ndef call(out, a):\n    out[0] = alias(a)[0]"
    assert check("map", cell)["findings"][0].detail == "Line 2: a kernel cannot use ._cells."


@pytest.mark.parametrize(("number", "ours"), list(enumerate(list(RIGHT)[:14], 1)))
def test_the_earlier_environments_puzzles_take_a_body_a_template_or_a_whole_cell(sessions, number, ours):
    (path,) = checkout("GPU_PUZZLES").rglob("gpu_puzzles_data.json")
    puzzle, entry = load_puzzles(path)[str(number)], json.loads(path.read_text())[number - 1]
    # Two of their templates differ from ours in what they have already done.
    theirs = {7: "j = cuda.grid(2)[1]\n" + RIGHT[ours], 8: "if i < size:\n    out[i] = shared[local_i] + 10"}
    body = theirs.get(number, RIGHT[ours])
    (marker,) = (line for line in entry["code_template"].splitlines() if "FILL ME IN" in line)
    filled = entry["code_template"].replace(marker, textwrap.indent(body, " " * 8))
    found = []
    for solution in (body, filled, "\n".join([entry["spec_code"], filled, entry["test_code"]]), "pass"):
        request, expected = prepare(puzzle, program(solution, puzzle))
        found.append([finding.name for finding in judge(puzzle, expected, sessions.run(request))["findings"]])
    assert found == [[], [], [], ["wrong_output"]]


def test_a_lost_sandboxs_error_is_scrubbed():
    key = "sk-" + "a1B2c3D4" * 6
    with pytest.raises(SessionLost, match="refused") as raised, runner_errors():
        raise SessionLost(f"refused {key}")
    assert key not in str(raised.value)


def test_feedback_names_the_threads_the_cell_the_line_and_the_values(check):
    race = check("dot", "out[0] += 1")["findings"][0].detail
    assert race.startswith(
        "Line 5: thread 1 of block 0 reads out[0], which thread 0 of block 0 writes on line 5, with no barrier"
    )
    wrong = check("guard", "pass")["findings"][0].detail
    assert wrong.startswith("4 of 4 cells are wrong: out[0] is 0, not ")
    assert wrong.endswith("(With a of shape (4,), size = 4; a grid of 1, blocks of 8.)")


def test_accesses_are_the_most_that_one_thread_made(check):
    assert check("matmul", RIGHT["matmul"])["accesses"] == {"reads": 6, "writes": 1}


@pytest.mark.parametrize(
    ("body", "finding"),
    [("out[0] = sum(range(10**15))", "timeout"), ("out[0] = len([0] * 10**10)", "raised"), ("call(out, a)", "raised")],
    ids=["work_that_is_not_counted", "memory", "recursion"],
)
def test_excess_is_stopped_and_the_next_check_is_normal(check, body, finding):
    assert check("map", body)["findings"][0].name == finding
    assert check("map", RIGHT["map"])["solved"]
