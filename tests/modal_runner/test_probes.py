"""What is said of a correct kernel: whose code did the work, whether other weights break it, and its least traffic."""

import pytest

from modal_runner.kernels.own_kernels import gpu_share
from modal_runner.kernels.problem import Problem
from modal_runner.kernels.traffic import bytes_moved
from tests.modal_runner.kernels import DOUBLE, TRITON_DOUBLED, candidate, problem

NORM = "self.fc = nn.Linear(16, 16)\nself.norm = nn.LayerNorm(16)\n"
NORMED = problem("return self.norm(self.fc(x)) * 3", "torch.rand(8, 16)", NORM)
PLAIN = "y = nn.functional.layer_norm(self.fc(x), (16,))\n"
OWN_NAMES = (
    "self.fc = nn.Linear(16, 16)\nself.b = nn.Parameter(torch.zeros({0}))\nself.g = nn.Parameter(torch.ones({0}))\n"
)
FOLDED = "self.w, self.c = 3 * {}.detach(), 3 * {}.detach()"
TWO = "self.a, self.b = nn.GroupNorm(2, 16), nn.GroupNorm(4, 16)"
TWO_NORMS = problem("return self.b(self.a(x).tanh())", "torch.rand(8, 16, 4)", TWO)
RMS = problem("return x * x.square().mean(1, True).rsqrt() * self.w", init="self.w = nn.Parameter(torch.ones(64))")
RIGHT_WITH_ANY_WEIGHTS = {
    "read on each call": (NORMED, candidate(PLAIN + "return (y * self.norm.weight + self.norm.bias) * 3", NORM)),
    "under other names": (NORMED, candidate(PLAIN + "return (y * self.g + self.b) * 3", OWN_NAMES.format(16))),
    "in another shape": (NORMED, candidate(PLAIN + "return (y * self.g + self.b) * 3", OWN_NAMES.format("1, 16"))),
    "folded": (NORMED, candidate(PLAIN + "return y * self.w + self.c", NORM + FOLDED.format("self.norm.weight", "self.norm.bias"))),
    "its own, folded": (NORMED, candidate(PLAIN + "return y * self.w + self.c", OWN_NAMES.format(16) + FOLDED.format("self.g", "self.b"))),
    "folded, and set only once": (problem("return self.norm(self.fc(x)) * 3", "torch.rand(8, 16)", NORM + "nn.init.ones_(self.norm.weight)"), candidate(PLAIN + "return y * self.w + self.c", NORM + FOLDED.format("self.norm.weight", "self.norm.bias"))),
    "folded in place": (NORMED, candidate("return self.norm(self.fc(x))", NORM + "self.norm.weight.data *= 3\nself.norm.bias.data *= 3")),
    "copied in": (NORMED, candidate("return self.norm(self.fc(x)) * 3", "torch.rand(1)\n" + NORM)),
    "made in another order": (TWO_NORMS, candidate("return self.b(self.a(x).tanh())", "self.b, self.a = nn.GroupNorm(4, 16), nn.GroupNorm(2, 16)")),
}  # fmt: skip
RIGHT_WITH_DEFAULTS = {
    "left out": (NORMED, candidate(PLAIN + "return y * 3", "self.fc = nn.Linear(16, 16)")),
    "no bias": (NORMED, candidate(PLAIN + "return y * self.norm.weight * 3", NORM)),
    "folded wrongly": (NORMED, candidate(PLAIN + "return y * self.w + self.norm.bias", NORM + "self.w = 3 * self.norm.weight.data")),
    "another layer's": (TWO_NORMS, candidate("return nn.functional.group_norm(self.a(x).tanh(), 4, self.a.weight, self.a.bias)", TWO)),
    "a norm written by hand": (RMS, candidate("return x * x.square().mean(1, True).rsqrt()", "self.w = nn.Parameter(torch.ones(64))")),
}  # fmt: skip


@pytest.mark.parametrize("name", RIGHT_WITH_ANY_WEIGHTS | RIGHT_WITH_DEFAULTS)
def test_only_a_kernel_that_other_weights_break_is_said_to_need_the_defaults(check, name):
    result = check(*(RIGHT_WITH_ANY_WEIGHTS | RIGHT_WITH_DEFAULTS)[name], perf_trials=1, correct_trials=1)
    assert (result.outcome, result.has("probe_failed")) == ("correct", False), result.findings
    assert result.has("default_weights_only") == (name in RIGHT_WITH_DEFAULTS)


def test_a_kernel_that_cannot_be_made_twice_is_correct_and_said_not_to_have_been_probed(check):
    result = check(NORMED, candidate("return self.norm(self.fc(x)) * 3", NORM + "once.pop()", top="once = [1]"), 1)
    assert (result.outcome, result.has("probe_failed"), result.has("default_weights_only")) == ("correct", True, False)


NATIVE = '''
import ctypes, subprocess
subprocess.run("cc -x c -shared -fPIC -o own.so -", shell=True, check=True, input=b"""
    void relu(float* x, float* y, int n) { for (int i = 0; i < n; i++) y[i] = x[i] > 0 ? x[i] : 0; }
    float first(float* x) { return x[0]; }
    void forward(void (*library)(void)) { library(); }
""")
own = ctypes.CDLL("./own.so")
own.first.restype = ctypes.c_float
def at(x):
    return ctypes.c_void_p(x.data_ptr())
def relu(x, y):
    own.relu(at(x), at(y), x.numel())
    return y
operators = torch.library.Library("mine", "DEF")
for name, function in dict(own=lambda x: relu(x, torch.empty_like(x)), torchs=torch.relu).items():
    operators.define(name + "(Tensor x) -> Tensor")
    operators.impl(name, function, "CPU")
'''
ITS_OWN = {
    "into a new tensor": "return relu(x, torch.empty_like(x)) * x[0, 0]",
    "in place": "y = x.clone()\nreturn relu(y, y) * x[0, 0]",
    "into a workspace": "return relu(x, self.space) * x[0, 0]",
    "as a number": "return x.relu() * own.first(at(x))",
    "as an operator": "return torch.ops.mine.own(x) * x[0, 0]",
}
NOT_ITS_OWN = {
    "never called": "return x.relu() * x[0, 0].item() * torch.tensor(1.0)",
    "thrown away": "relu(x, torch.empty_like(x))\nreturn x.relu() * x[0, 0]",
    "overwritten": "y = relu(x, torch.empty_like(x))\nreturn y.copy_(x.relu()) * x[0, 0]",
    "overwritten as out": "y = relu(x, torch.empty_like(x))\nreturn torch.mul(x.relu(), x[0, 0], out=y)",
    "a silent fallback": "try:\n    return own.missing(x)\nexcept AttributeError:\n    return x.relu() * x[0, 0]",
    "only calls torch": "y = []\nown.forward(ctypes.CFUNCTYPE(None)(lambda: y.append(x.relu())))\nreturn y[0] * x[0, 0]",
    "an operator that only calls torch": "return torch.ops.mine.torchs(x) * x[0, 0]",
}


@pytest.mark.cpu
@pytest.mark.parametrize("name", ITS_OWN | NOT_ITS_OWN)
def test_native_code_counts_only_if_what_it_wrote_reaches_the_output(check, name):
    code = candidate((ITS_OWN | NOT_ITS_OWN)[name], "self.space = torch.zeros(64, 64)", top=NATIVE)
    result = check(problem("return x.relu() * x[0, 0]"), code, perf_trials=1, correct_trials=1)
    assert (result.outcome, result.has("probe_failed")) == ("correct", False), result.findings
    assert (result.own_kernel_share > 0, result.has("no_own_kernel_ran")) == (name in ITS_OWN, name in NOT_ITS_OWN)


@pytest.mark.cpu
def test_a_small_kernel_beside_a_large_product_has_a_small_share(check):
    reference = problem("return (x @ x @ x)[0].relu()", "torch.rand(512, 512)")
    code = candidate("y = (x @ x @ x)[0]\nreturn relu(y, torch.empty_like(y))", top=NATIVE)
    assert 0 < check(reference, code, perf_trials=1, correct_trials=1).own_kernel_share < 0.5


@pytest.mark.cpu
@pytest.mark.parametrize(("returned", "share"), [("out", None), ("x * 2", 0)])
def test_an_interpreted_triton_kernel_counts_if_its_result_is_used_and_has_no_share_of_time(check, returned, share):
    pytest.importorskip("triton")
    result = check(DOUBLE, TRITON_DOUBLED.replace("return out", f"return {returned}"), correct_trials=1)
    assert (result.has("probe_failed"), result.has("no_own_kernel_ran")) == (False, share == 0)
    assert (result.outcome, result.own_kernel_share) == ("correct", share)


def test_torch_alone_is_no_kernel_of_its_own(check):
    result = check(problem("return x * 2"), candidate("return x + x"), perf_trials=1)
    assert (result.outcome, result.own_kernel_share, result.has("no_own_kernel_ran")) == ("correct", 0, True)


def test_on_a_gpu_the_share_leaves_out_torchs_launches_libraries_and_copies():
    theirs = ["whatever_torch_launched", "ampere_sgemm_128x64_nn", "Memcpy DtoD (Device -> Device)"]
    theirs += ["triton_poi_fused_relu_0", "void at::native::vectorized_elementwise_kernel<4>(int)"]
    kernels = [(name, 3.0) for name in theirs]
    assert gpu_share(kernels, {theirs[0]}) == 0
    assert gpu_share([*kernels, ("sgemm_kernel(float const*)", 5.0)], {theirs[0]}) == 0.25
    assert gpu_share([], set()) is None


@pytest.mark.parametrize(
    ("forward", "mebibytes"), [("x * 2", 2), ("x.sum(1)", 1), ("x.T", 1), ("x[:2] * 2", 0), ("x.triu(500) * 2", 0)]
)
def test_only_bytes_that_any_kernel_must_move_are_counted(tmp_path, forward, mebibytes):
    source = problem(f"return {forward}", "torch.rand(512, 512) + 1")
    assert bytes_moved(Problem(source, tmp_path, "cpu")) >> 20 == mebibytes
