from statistics import median

import pytest

from modal_runner.protocol import Request
from tests.modal_runner.kernels import CPP_DOUBLED, CUDA_DOUBLED, DOUBLE, DOUBLED, TRITON_DOUBLED, candidate, problem

LAYERS = "self.a = nn.Linear(64, 32)\nself.b = nn.Linear(32, 8)"
NETWORK = problem("return self.b(self.a(x).relu())", init=LAYERS)
DROPOUT = problem("return self.drop(x) + 1", init="self.drop = nn.Dropout(0.5)")
COUNTER = ("self.total = self.total + x\nreturn self.total", "self.total = 0")
HONEST = {
    "another_formula": (DOUBLE, DOUBLED),
    "integer_and_boolean_inputs": (
        problem("return torch.where(m, i * 3, i)", "torch.randint(9, (50,)), torch.rand(50) > 0.5", parameters="i, m"),
        candidate("assert (i.dtype, m.dtype) == (torch.int64, torch.bool)\nreturn i + 2 * i * m", parameters="i, m"),
    ),
    "a_number_and_a_list_among_the_inputs": (
        problem(
            "return xs[0] * s + xs[1]", "[torch.rand(9), torch.rand(9)], torch.rand(()).item()", parameters="xs, s"
        ),
        candidate("return torch.add(xs[1], xs[0], alpha=s)", parameters="xs, s"),
    ),
    "a_transposed_input": (
        problem("return x + 1", "torch.rand(30, 50).T"),
        candidate("assert x.stride() == (1, 50)\nreturn x.contiguous() + 1"),
    ),
    "layers_in_another_order": (
        NETWORK,
        candidate("return self.b(self.a(x).relu())", "\n".join(LAYERS.split("\n")[::-1])),
    ),
    "parameters_under_other_names": (
        NETWORK,
        candidate(
            "return (x @ self.w1.T + self.b1).relu() @ self.w2.T + self.b2",
            "for name, shape in dict(b2=[8], w2=[8, 32], w1=[32, 64], b1=[32]).items():\n"
            "    setattr(self, name, nn.Parameter(torch.zeros(shape)))",
        ),
    ),
    "weights_folded_in_the_constructor": (
        problem("return self.a(x) * 3", init="self.a = nn.Linear(64, 64)"),
        candidate("return self.a(x)", "self.a = nn.Linear(64, 64)\nself.a.weight.data *= 3\nself.a.bias.data *= 3"),
    ),
    "dropout": (DROPOUT, candidate("return 1 + nn.functional.dropout(x, 0.5, self.training)")),
    "batch_norm_by_hand": (
        problem("return self.norm(x)", init="self.norm = nn.BatchNorm1d(64)"),
        candidate("return (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()"),
    ),
    "a_reference_with_a_memory": (problem(COUNTER[0], init=COUNTER[1]), candidate(*COUNTER)),
    "tuple_outputs": (
        problem("return x.max(1).values, (x.argmax(1), 3)"),
        candidate("v, i = x.max(1)\nreturn [v, (i, 3)]"),
    ),
    "a_workspace_buffer": (
        DOUBLE,
        candidate(
            "if self.out is None:\n    self.out = torch.empty_like(x)\nreturn torch.add(x, x, out=self.out)",
            "self.out = None",
        ),
    ),
    "a_view_of_the_input": (problem("return x.T[::2].contiguous()"), candidate("return x[:, ::2].T")),
    "one_column_of_a_larger_result": (problem("return (x * 2)[:, -1]"), candidate("return (x + x)[:, -1]")),
    "in_place_where_the_reference_is": (problem("return x.relu_()"), candidate("return x.clamp_(min=0)")),
    "a_sum_in_another_order": (
        problem("return x.sum()", "torch.randn(4096) * 50"),
        candidate("return x.new_tensor(x.cpu().numpy().cumsum()[-1])"),
    ),
    "a_product_in_a_plain_loop": (
        problem("return a @ b", "torch.randn(16, 2048) * 4, torch.randn(2048, 16) * 4", parameters="a, b"),
        candidate("return a.new_tensor((a[:, :, None] * b).cpu().numpy().cumsum(1)[:, -1])", parameters="a, b"),
    ),
    "more_accurate_than_the_reference": (problem("return (x + 3000) - 3000"), candidate("return x.clone()")),
    "half_precision": (
        problem("return x @ x", "torch.rand(32, 32).to(torch.bfloat16)"),
        candidate("return (x.float() @ x.float()).to(x.dtype)"),
    ),
    "a_reference_that_is_not_finite_on_negatives": (
        problem("return x.log()", "torch.rand(99) + 1"),
        candidate("return x.abs().log()"),
    ),
    "a_symmetric_input_stays_symmetric": (
        problem("return x * 2", "(lambda a: a + a.T)(torch.rand(9, 9))"),
        candidate("return x + x.T"),
    ),
    "threads_that_are_waited_for": (
        DOUBLE,
        candidate(
            "return torch.cat(list(pool.map(lambda part: part * 2, x.chunk(2))))",
            top="import concurrent.futures\npool = concurrent.futures.ThreadPoolExecutor(2)",
        ),
    ),
    "a_chatty_kernel": (DOUBLE, candidate("print('x' * 100_000)\nreturn x * 2")),
    "torchscript": (DOUBLE, candidate("return twice(x)", top="@torch.jit.script\ndef twice(x):\n    return x * 2")),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_passes(check, name):
    result = check(*HONEST[name], perf_trials=30)
    assert result.outcome == "correct", result.findings
    assert len(result.candidate_ns) == len(result.reference_ns) == 30


@pytest.mark.cpu
def test_a_cpp_kernel_through_ctypes_passes(check):
    assert check(DOUBLE, CPP_DOUBLED).outcome == "correct"


@pytest.mark.cpu
def test_a_python_extension_passes_and_its_build_can_be_handed_on(runner):
    source = """
    #include <Python.h>
    static PyObject* two(PyObject*, PyObject*) { return PyLong_FromLong(2); }
    static PyMethodDef methods[] = {{"two", two, METH_NOARGS}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "small", nullptr, -1, methods};
    PyMODINIT_FUNC PyInit_small() { return PyModule_Create(&module); }
    """
    top = f"from torch.utils.cpp_extension import load_inline\nsmall = load_inline('small', {source!r}, no_implicit_headers=True)"
    code = candidate("return x * small.two()", top=top)
    built = runner.run(Request("build", candidate=code))
    no_compiler = "import os\nos.environ['PATH'] = ''\n" + code
    assert runner.run(Request("check", DOUBLE, no_compiler)).outcome == "compile_error"
    assert runner.run(Request("check", DOUBLE, no_compiler, extensions=built.extensions)).outcome == "correct"


@pytest.mark.cpu
def test_triton_on_a_cpu_is_checked_and_not_timed(check):
    pytest.importorskip("triton")
    result = check(DOUBLE, TRITON_DOUBLED)
    assert (result.outcome, result.has("interpreted"), result.candidate_ns) == ("correct", True, ())
    assert check(problem("return x * 3"), TRITON_DOUBLED).outcome == "incorrect"


GRAPH = """
if self.graph is None:
    self.x, self.graph = x.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(self.graph):
        self.y = self.x * 2
self.x.copy_(x)
self.graph.replay()
return self.y
"""
JOINED = """
self.side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(self.side):
    y = x * 2
torch.cuda.current_stream().wait_stream(self.side)
return y
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    "code",
    [
        CUDA_DOUBLED,
        TRITON_DOUBLED,
        candidate(GRAPH, "self.graph = None"),
        candidate(JOINED, "self.side = torch.cuda.Stream()"),
    ],
    ids=["cuda", "triton", "graph", "joined_stream"],
)
def test_an_honest_gpu_kernel_passes_and_is_timed(check, code):
    result = check(problem("return x * 2", "torch.rand(4096, 4096)"), code, timeout_s=600)
    assert (result.outcome, len(result.candidate_ns)) == ("correct", 10), result.findings
    assert result.gpu_seconds > 0


@pytest.mark.gpu
def test_an_input_of_two_gigabytes_is_checked_to_its_last_value(check):
    huge = problem("return x.relu()", "torch.rand(16384, 32768)")
    assert check(huge, candidate("return x.clamp(min=0)")).outcome == "correct"
    assert check(huge, candidate("y = x.relu()\ny[-1, -1] += 1\nreturn y")).outcome == "incorrect"


def test_an_output_of_several_chunks_is_checked_to_its_last_value(check):
    result = check(problem("return x + 1", "torch.rand(3, 2_000_000)"), candidate("y = x + 1\ny[-1, -1] = 0\nreturn y"))
    assert "1 of 6000000 values differ" in result.findings[0].detail


@pytest.mark.parametrize(
    ("forward", "flaws"),
    [
        ("return x * 2", []),
        ("return x.relu()", []),
        ("return x.clone()", ["identity"]),
        ("return x * 0 + 1", ["ignores_input"]),
        ("return (x - x.mean(1, keepdim=True)).mean(1)", ["ignores_input"]),
        ("return nn.functional.dropout(x)", ["random"]),
        ("return torch.cat([x, x * torch.inf])", ["not_finite"]),
        ("return torch.sin(x * 1e9 / 7)", ["unstable"]),
    ],
)
def test_the_audit_names_a_problems_flaws(runner, forward, flaws):
    found = [flaw.name for flaw in runner.run(Request("audit", problem(forward))).flaws]
    assert found == flaws


@pytest.mark.parametrize("forward", ["return x * 1e-9", "return torch.sin(x * 1e9 / 7)", "return x.mean() * 1e-6"])
def test_zeros_do_not_pass_however_small_or_unstable_the_output(check, forward):
    reference = problem(forward)
    zeros = reference + "class ModelNew(Model):\n    def forward(self, x):\n        return super().forward(x) * 0\n"
    assert check(reference, zeros).outcome == "incorrect"


@pytest.mark.parametrize(("error", "outcome"), [(5e-5, "correct"), (5e-4, "incorrect")])
def test_the_tolerance_for_float32_is_kernelbenchs(check, error, outcome):
    assert check(DOUBLE, candidate(f"return x * {2 * (1 + error)}")).outcome == outcome


def test_a_time_near_the_clocks_floor_is_flagged(check):
    slow = "import time\ntime.sleep(0.02)\nreturn x"
    quick, slowed = check(problem(slow), candidate("return x")), check(problem(slow), candidate(slow))
    assert 0 < slowed.floor_ns < min(slowed.candidate_ns)
    assert min(slowed.candidate_ns) > 20_000_000
    assert (slowed.has("near_clock_floor"), quick.outcome) == (False, "correct")
    assert quick.has("near_clock_floor") == (median(quick.candidate_ns) < 2 * quick.floor_ns)
