import asyncio
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from grpclib import GRPCError, Status
from modal_proto.api_pb2 import NetworkAccess

from gpu_puzzles_modal import PuzzlesParser, load_environment
from gpu_puzzles_modal.data import load_puzzles
from ledger import InputError
from ledger_demo.server import serve
from tests.envs.conftest import fenced
from tests.envs.gpu_puzzles_modal.solutions import RIGHT

SOLVES, FAILS = fenced(RIGHT["map"]), fenced("out[local_i + 1] = 0")
FUNCTION = "def call(out, a):\n    i = cuda.threadIdx.x\n    out[i] = a[i] + 10"
AGREE = "SELECT count(*), count(*) FILTER (reward = recorded_reward), sum(reward) FROM rewards"


@pytest.fixture
def puzzles():
    loaded = []
    yield lambda **arguments: loaded.append(load_environment(**{"runner": "local", **arguments})) or loaded[-1]
    for env in loaded:
        env.close()


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (f"```py\n{FUNCTION}\n```", FUNCTION),
        (f"```python\nout[0] = 1\n```\nor\n```cuda\n{FUNCTION}\n```\nTest:\n```\nassert out[0] == 10\n```", FUNCTION),
        ("```\n        if i < 4:\n            out[i] = 1\n```", "if i < 4:\n    out[i] = 1"),
        ("```python\ncuda.atomic.add(out, 0, 1)\n```", "cuda.atomic.add(out, 0, 1)"),
        ('```python\nprint("Success")\n```', ""),
        (f"<think>```python\n{FUNCTION}\n```</think>", ""),
    ],
)
def test_the_parser_takes_the_last_block_that_holds_a_solution(reply, code):
    assert PuzzlesParser().parse(reply) == code


def test_feedback_comes_until_it_is_solved_and_each_turn_is_recorded(puzzles, evaluate, with_model, sql, cli):
    (output,) = evaluate(puzzles(), "No idea.", FAILS, FAILS, fenced(FUNCTION), num_examples=1)
    assert (output["reward"], output["metrics"]["solved"], output["num_turns"]) == (1, 1, 4)
    assert "writes out[4], but its shape is (4,)" in with_model.asked[2][-1]["content"]
    assert "Line 3 is: out[local_i + 1] = 0" in with_model.asked[2][-1]["content"]
    assert sql("SELECT solved, findings, cached FROM puzzle_results ORDER BY turn") == [
        (False, ["no_code"], False),
        (False, ["out_of_range"], False),
        (False, ["out_of_range"], True),
        (True, [], False),
    ]
    assert "out_of_range:\n    | Line 3" in cli("show", output["info"]["ledger_rollout_id"]).out
    cli("replay", "--detector", "dataflow@1")
    assert sql(AGREE) == sql(AGREE, "--detector", "dataflow@1") == [(1, 1, 1)]


def test_solve_rates_by_turn_leave_out_errors(puzzles, evaluate, sql):
    env = puzzles(max_turns=2)
    for replies in ([SOLVES], [FAILS, SOLVES], [FAILS], [FAILS], [ValueError("down")]):
        evaluate(env, *replies, num_examples=1)
    assert sql("FROM puzzle_solve_rates") == [("map", "m", 1, 5, 1, 1, 0.25), ("map", "m", 2, 5, 1, 2, 0.5)]


def test_ledger_puzzle_exits_0_either_way(cli):
    found = []
    for body in (FUNCTION, "out[0] = 1", ""):
        Path("solution.py").write_text(body)
        found.append(cli("puzzle", "map", "solution.py", "--runner", "local", "--format", "json").json)
    assert [(f["solved"], f["findings"]) for f in found] == [(True, []), (False, ["race"]), (False, ["wrong_output"])]
    ran = cli("puzzle", "mop", "solution.py")
    assert (ran.status, "They are: map, zip" in ran.err) == (2, True)


def vf_eval(name, *flags, **environment):
    """Each puzzle is answered wrongly and then rightly."""
    answers = {puzzle.description.strip(): RIGHT[name] for name, puzzle in load_puzzles().items()}

    def script(model, messages):
        return FAILS if len(messages) == 2 else fenced(answers[messages[1]["content"].partition("\n")[0]])

    with serve(script) as url:
        command = [Path(sys.executable).with_name("vf-eval"), "-s", name, "-b", url, "-k", "NO_KEY", *flags]
        done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stderr


def test_vf_eval_without_a_token_runs_locally_and_says_so(sql):
    assert "local sandbox" in vf_eval("gpu_puzzles", MODAL_TOKEN_ID="")
    assert sql(AGREE) == [(15, 15, 15)]
    assert sql("SELECT DISTINCT runner FROM puzzle_results") == [("local",)]


def test_vf_eval_on_modal_solves_all_twenty_and_leaves_no_sandbox(modal, sql):
    vf_eval("gpu_puzzles_modal", "-m", "m", "-n", "20", "-r", "1", "-t", "1024", "-T", "0.7")
    assert sql(AGREE) == [(20, 20, 20)]
    assert sql("SELECT DISTINCT runner, turn, solved FROM puzzle_results ORDER BY 2") == [
        ("modal", 1, False),
        ("modal", 2, True),
    ]
    sandboxes = modal.sandboxes.values()
    assert len(sandboxes) == 20
    assert {
        (s.running, s.definition.network_access.network_access_type, s.definition.timeout_secs) for s in sandboxes
    } == {(False, NetworkAccess.BLOCKED, 4800)}


def test_one_sandbox_serves_a_rollout_and_gives_the_local_answers(modal, puzzles, evaluate, sql):
    for runner in ("modal", "local"):
        evaluate(
            puzzles(runner=runner, ledger=f"{runner}.db", timeout_minutes=3),
            FAILS,
            fenced("out[0] = 1"),
            SOLVES,
            num_examples=1,
        )
    query = "SELECT solved, details, reads FROM puzzle_results ORDER BY turn"
    assert sql(query, "--ledger", "modal.db") == sql(query, "--ledger", "local.db")
    assert [(s.commands, s.running, s.definition.timeout_secs) for s in modal.sandboxes.values()] == [(3, False, 180)]


@pytest.mark.parametrize("when", ["while_it_starts", "between_turns"])
def test_a_cancelled_rollout_terminates_its_sandbox(modal, puzzles, with_model, sql, when):
    env, release = puzzles(runner="modal"), threading.Event()
    modal.delay = 1 if when == "while_it_starts" else 0

    async def cancel(client):
        task = asyncio.create_task(env.evaluate(client=client, model="m", num_examples=1))
        while not (modal.sandboxes if modal.delay else len(with_model.asked) == 2):
            assert not task.done()
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        release.set()

    with_model([FAILS, lambda: str(release.wait(60))], cancel)
    assert [sandbox.running for sandbox in modal.sandboxes.values()] == [False]
    assert sql("SELECT status FROM rollouts") == [("cancelled",)]


def test_a_sandbox_that_ended_is_replaced_and_an_outage_is_not_a_zero(modal, puzzles, evaluate, sql):
    def expire():
        for sandbox in modal.sandboxes.values():
            sandbox.running = False
        return SOLVES

    env = puzzles(runner="modal")
    assert evaluate(env, FAILS, expire, num_examples=1)[0]["reward"] == 1
    modal.scripted["sandbox"].extend([GRPCError(Status.DATA_LOSS, "lost")] * 3)
    evaluate(env, fenced(FUNCTION), num_examples=1)
    assert sql("SELECT status, reward FROM rewards JOIN rollouts USING (rollout_id) ORDER BY position") == [
        ("completed", 1),
        ("error", None),
    ]


OURS = {
    "name": "negate",
    "description": "Negate a.",
    "template": "def call(out, a):\n    local_i = cuda.threadIdx.x\n    # FILL ME IN\n",
    "spec": ["def spec(a):", "    return -a"],
    "cases": [{"block": [4], "inputs": [[4]]}],
}
THEIRS = {
    "challenge_id": 7,
    "description": "Negate a.",
    "code_template": "TPB = 4\ndef negate_test(cuda):\n    def call(out, a, size):\n        local_i = cuda.grid(1)\n        # FILL ME IN (roughly 1 lines)\n    return call",
    "spec_code": "def negate_spec(a):\n    return -a",
    "test_code": "SIZE = 8\nproblem = CudaProblem('N', negate_test, [np.arange(SIZE)], np.zeros(SIZE), [SIZE], Coord(2, 1), Coord(TPB, 1), spec=negate_spec)\nproblem.check()",
}
LAUNCHES = "from numba import cuda\nout = np.zeros(8)\ncuda.jit(negate_test(cuda))[2, 4](out, np.arange(8), 8)\nassert out[1] == -1"


def data_file(*entries):
    Path("mine.json").write_text(json.dumps(entries))
    return Path("mine.json").resolve()


@pytest.mark.parametrize(
    "entry", [OURS, THEIRS, {**THEIRS, "test_code": LAUNCHES}], ids=["ours", "theirs", "theirs_launched"]
)
def test_a_users_file_works_in_either_format(puzzles, evaluate, entry):
    env = puzzles(data_path=data_file(entry))
    (output,) = evaluate(env, fenced("out[local_i] = -local_i"), fenced("x = a[local_i]\nout[local_i] = -x"))
    assert (output["reward"], output["num_turns"]) == (1, 2)


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({**OURS, "name": "b", "cases": [{"block": [0], "inputs": [[4]]}]}, r"entry 2 \(b\): cases.0.block.0[^;]*$"),
        ({**OURS, "name": "b", "cases": [{"block": [], "inputs": [[4]]}]}, r"cases.0.block: .* at least 1 item[^;]*$"),
        (
            {**OURS, "name": "b", "cases": [{"block": [4], "inputs": [[4]], "arguments": [4]}]},
            r"cases.0: .* call\(out, a\)",
        ),
        ({**OURS, "name": "b", "spec": "def spec(a): return b"}, "spec: on cases.0: NameError"),
        ({**OURS, "name": "b", "template": "def call(out, a): pass"}, "template: it needs"),
        ({**OURS, "name": "b", "budget": 1}, "budget"),
        (OURS, "name: an earlier entry"),
        ({**THEIRS, "spec_code": None}, r"entry 2 \(7\): spec_code"),
        ({**THEIRS, "test_code": "print('Success')"}, "test_code: it makes no CudaProblem"),
        ({**THEIRS, "code_template": "def ("}, "code_template: SyntaxError"),
        ("map", "entry 2: it is not an object"),
    ],
)
def test_a_bad_entry_is_named_with_its_field(entry, complaint):
    with pytest.raises(InputError, match=complaint):
        load_environment(data_path=data_file(OURS, entry), runner="local")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"max_turns": 0}, "max_turns"),
        ({"timeout": 1}, "Did you mean timeout_minutes"),
        ({"data_path": "mine.json"}, "relative to that package"),
    ],
)
def test_a_bad_argument_is_one_clear_message(arguments, complaint):
    data_file(OURS)
    with pytest.raises(InputError, match=complaint):
        load_environment(**arguments)
