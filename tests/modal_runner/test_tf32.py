"""The rule for TF32, on a reference that rounds as cuDNN would for as long as torch allows it to."""

import pytest
import torch

from modal_runner.kernels.tf32 import without_tf32
from tests.modal_runner.kernels import candidate, problem

ROUNDING = """
def rounded(x, bits=10):
    dropped = 23 - bits
    return ((x.view(torch.int32) + (1 << dropped - 1)) >> dropped << dropped).view(torch.float32)
def as_cudnn(x):
    if x.dtype == torch.float64:
        raise MemoryError
    return rounded(x) if torch.backends.cudnn.allow_tf32 else x
"""
KINDS = {
    "plain": "return {x} @ {x}",
    "with a memory": "self.total = self.total + {x} @ {x}\nreturn self.total",
    "in place": "return x.copy_({x} @ {x})",
    "one value": "return ({x} * 100).square().sum()",
}


def outcome_of(check, kind, operand):
    reference = problem(KINDS[kind].format(x="as_cudnn(x)"), "torch.randn(64, 64)", "self.total = 0", top=ROUNDING)
    return check(reference, candidate(KINDS[kind].format(x=operand), "self.total = 0", top=ROUNDING)).outcome


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("operand", ["x", "rounded(x)", "rounded(x * 1.2345) / 1.2345"], ids=["exact", "same", "alike"])
def test_a_kernel_as_accurate_as_the_timed_reference_passes_without_float64(check, kind, operand):
    assert outcome_of(check, kind, operand) == "correct"


@pytest.mark.parametrize(
    ("reference", "bits"), [("y = as_cudnn(x) if x.dtype == torch.float32 else x", 5), ("y = x", 10)]
)
def test_a_kernel_less_accurate_than_the_timed_reference_fails(check, reference, bits):
    source = problem(f"{reference}\nreturn y @ y", "torch.randn(64, 64)", top=ROUNDING)
    assert check(source, candidate(f"y = rounded(x, {bits})\nreturn y @ y", top=ROUNDING)).outcome == "incorrect"


def test_torchs_own_defaults_come_back():
    def switches():
        cudnn = torch.backends.cudnn
        return (
            cudnn.allow_tf32,
            cudnn.conv.fp32_precision,
            cudnn.rnn.fp32_precision,
            torch.backends.cuda.matmul.allow_tf32,
        )

    with without_tf32():
        assert switches() == (False, "ieee", "ieee", False)
    assert switches() == (True, "tf32", "tf32", False)
