"""One shared copy of the inputs, what a problem needs, and whose fault a lack of memory is."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from modal_runner.kernels.audit import audit
from modal_runner.kernels.meta import _Peak
from modal_runner.kernels.problem import Problem
from modal_runner.kernels.shared import SharedInputs
from modal_runner.kernels.tensors import Inputs
from modal_runner.sizing import Size, sizes_of
from tests.modal_runner.kernels import candidate, problem

GIB = 2**30


def loaded(tensors, withheld):
    inputs = Inputs.of(tensors)
    shared = SharedInputs(torch.zeros(inputs.nbytes, dtype=torch.uint8), None, withheld=withheld)
    return shared, inputs


def mixed():
    return [
        torch.rand(2100, 2100).T,
        torch.rand(7) > 0.5,
        torch.rand(9, 9)[::2, 1:].half(),
        torch.empty(0, 3),
        torch.tensor(3),
        torch.rand(3, 1).expand(3, 5),
    ]


@pytest.mark.parametrize("withheld", [False, True])
def test_inputs_of_any_layout_arrive_whole(withheld):
    shared, inputs = loaded(mixed(), withheld)
    views = shared.load(inputs).tensors
    shared.release()
    assert list(map(torch.equal, views, inputs.tensors)) == [True] * 6
    assert shared.changed() == set()


def test_the_true_inputs_are_at_no_moment_in_shared_memory_before_their_release():
    shared, inputs = loaded([torch.rand(50_000), torch.rand(())], withheld=True)
    views, seen_whole = [layout.over(shared.memory) for layout in inputs.layouts], []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            returned = function(*args, **(kwargs or {}))
            seen_whole.append(any(map(torch.equal, views, inputs.tensors)))
            return returned

    with Watching():
        shared.load(inputs)
    assert (len(seen_whole) > 10, any(seen_whole)) == (True, False)


@pytest.mark.parametrize(
    "change",
    [lambda x: x[-1, -1].add_(1e-6), lambda x: x[0, :2].neg_(), lambda x: x[0, :2].copy_(x[0, :2].flip(0))],
    ids=["one value", "two signs", "a swap"],
)
def test_any_change_to_an_input_is_seen_without_a_second_copy(change):
    shared, inputs = loaded([torch.rand(9), torch.rand(2100, 2100)], withheld=False)
    change(shared.load(inputs).tensors[1])
    assert shared.changed() == {1}


def test_the_audit_holds_two_inputs_and_one_output_at_most(tmp_path, monkeypatch):
    monkeypatch.setattr("modal_runner.kernels.meta._SECONDS_EACH", 600)
    monkeypatch.setattr("modal_runner.kernels.tensors._CHUNK", 2**14)
    monkeypatch.setattr("modal_runner.kernels.audit._SAMPLED_VALUES", 2**14)
    monkeypatch.setattr("modal_runner.kernels.audit._MOST_BYTES_IN_FLOAT64", 0)
    with torch.no_grad(), _Peak() as peak:
        audit(Problem(problem("return x.tanh()", "torch.rand(1024, 1024)"), tmp_path, "cpu"))
    assert 3 <= peak.most / 2**22 < 3.2


@pytest.mark.parametrize("forward", ["return x.mul_(2)", "return x.data.clamp_(min=0)"])
def test_pointing_at_the_inputs_does_not_earn_what_the_reference_writes_there(check, forward):
    assert check(problem(forward), candidate(forward)).outcome == "correct"
    assert check(problem(forward), candidate("return x")).outcome == "incorrect"


def test_a_problems_constant_is_not_changed_by_the_variants(check):
    reference = problem("return x + c", "torch.rand(9), C", parameters="x, c", top="C = torch.full((9,), 0.3)")
    code = candidate(
        "assert min(abs(c[0].abs() - size) for size in (0.3, 1.5, 0.06)) < 1e-6\nreturn x + c", parameters="x, c"
    )
    assert check(reference, code).outcome == "correct"


def test_problems_are_sized_without_their_memory(cold):
    attention = "return nn.functional.scaled_dot_product_attention(x, x, x)"
    assert sizes_of(
        [
            problem("print('noise')\nreturn x * x.sigmoid()", "torch.rand(2**20, 2**20)"),
            problem("return self.conv(x.relu_())", "torch.rand(1, 4, 128) * 2", "self.conv = nn.Conv1d(4, 8, 1)"),
            problem(attention, "torch.rand(1, 1, 2**20, 16)"),
            problem("y = x + 1\nreturn y[: int(y.sum())] * 2", "torch.rand(128)"),
            problem("return x", "torch.rand(int(torch.rand(()) * 9))"),
        ]
    ) == [
        Size(0, 2**42, 2**42, 2**43, writes_to_inputs=False, uses_cudnn=False),
        Size(4 * (32 + 8), 2048, 4096, 4096, writes_to_inputs=True, uses_cudnn=True),
        Size(0, 2**26, 2**26, 2**26, writes_to_inputs=False, uses_cudnn=False),
        Size(0, 512, 512, 516, writes_to_inputs=False, uses_cudnn=False),
        None,
    ]


@pytest.mark.parametrize(("gib", "gpu"), [(4, "T4"), (6, "L4"), (8, "A100"), (60, None)])
def test_an_elementwise_problem_needs_one_input_and_two_outputs(gib, gpu):
    size = Size(0, gib * GIB, gib * GIB, gib * GIB, writes_to_inputs=False, uses_cudnn=False)
    assert (size.gpu_bytes, size.smallest_gpu) == ((3 * gib + 1.5) * GIB, gpu)


def test_weights_do_not_count_against_the_memory_limit(check):
    heavy = "self.w = nn.Parameter(torch.empty(2**28 + 2**20))"
    result = check(problem("return x * 2", init=heavy), candidate("return x + x", heavy), 1, memory_mb=1024)
    assert result.outcome == "correct", result.findings


def starved(forward, rows=0):
    """A reference that has no memory for more than so many rows in float64."""
    return problem(f"if x.dtype == torch.float64 and len(x) > {rows}:\n    raise MemoryError\n{forward}")


@pytest.mark.parametrize(
    ("reference", "forward", "outcome"),
    [
        (starved("return (x + 3000) - 3000"), "return x.clone()", "infra_error"),
        (starved("return (x + 3000) - 3000", rows=1), "return x.clone()", "infra_error"),
        (starved("return x * 2"), "return x * 3", "infra_error"),
        (starved("return x * 2", rows=1), "y = x * 2\ny[37, 5] += 1\nreturn y", "incorrect"),
        (starved("return x - x.mean(0)", rows=1), "return x * 3", "infra_error"),
        (starved("return x * 2"), "return x + x", "correct"),
    ],
    ids=["right", "right in a row", "no room at all", "wrong in a row", "rows depend on each other", "no need"],
)
def test_no_room_for_float64_is_never_taken_for_a_wrong_answer(check, reference, forward, outcome):
    result = check(reference, candidate(forward))
    assert (result.outcome, result.has("no_room_for_float64")) == (outcome, outcome == "infra_error")


def test_a_reference_that_is_starved_beside_a_candidate_is_no_verdict(check):
    in_its_worker = "if os.path.basename(os.getcwd()) == 'reference':\n    raise MemoryError\nreturn x * 2"
    result = check(problem(in_its_worker, top="import os"), candidate("return x + x"))
    assert (result.outcome, result.findings[0].name) == ("infra_error", "harness_starved")
