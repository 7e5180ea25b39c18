"""Masks, slices, arguments updated in place, and quantised outputs: right kernels pass and wrong ones do not."""

import pytest

from tests.modal_runner.kernels import candidate, problem

FUTURE = "future = torch.ones(24, 24, dtype=torch.bool, device=x.device).triu(1)\n"
MASKS = {
    "minus infinity": "{}.masked_fill(future, -torch.inf)",
    "infinity": "{}.masked_fill(future, torch.inf)",
    "-1e9": "{}.masked_fill(future, -1e9)",
    "-1e4 added": "{} - 1e4 * future",
    "the least float": "{}.masked_fill(future, torch.finfo(torch.float32).min)",
    "two masks added": "{} - 1e9 * future - 1e9 * future[3]",
}


@pytest.fixture
def outcome(check):
    def run(reference, forward, inputs, parameters="x", **settings):
        codes = problem(reference, inputs, parameters=parameters), candidate(forward, parameters=parameters)
        return check(*codes, **{"perf_trials": 1, "correct_trials": 1, **settings}).outcome

    return run


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_hides_no_error_in_the_other_values(outcome, mask):
    def masked(scores):
        return f"{FUTURE}return {MASKS[mask].format(scores)}"

    reference, inputs = masked("(x @ x.T).relu()"), "torch.rand(24, 16)"
    assert outcome(reference, masked("(x[:, None] * x).sum(2).clamp(min=0)"), inputs) == "correct"
    assert outcome(reference, masked("(x @ x.T)"), inputs) == "incorrect"
    assert outcome(reference, masked("(x @ x.T * 1.002).relu()"), inputs) == "incorrect"


def test_a_fill_that_is_not_far_above_the_other_values_hides_no_error_in_half_precision(outcome):
    masked, inputs = FUTURE + "return {}.masked_fill(future, -1e4)", "torch.rand(24, 2048).bfloat16()"
    assert outcome(masked.format("(x @ x.T).relu()"), masked.format("(x @ x.T)"), inputs) == "incorrect"


def test_a_mask_that_only_negative_inputs_bring_out_is_required(outcome):
    reference = "return torch.where(x >= 0, x * 2, -torch.inf)"
    assert outcome(reference, "return x * 2", "torch.rand(24, 16)") == "incorrect"


SLICES = {
    "columns": ("torch.rand(16, 24)[:, :8]", (24, 1), 0),
    "every other": ("torch.rand(16, 16)[:, 1::2]", (16, 2), 1),
    "half precision": ("torch.rand(16, 11).half()[:, 3:]", (11, 1), 3),
    "expanded": ("torch.rand(8).expand(16, 8)", (0, 1), 0),
    "overlapping": ("torch.rand(38).unfold(0, 8, 2)", (2, 1), 0),
}


@pytest.mark.parametrize("name", SLICES)
def test_an_input_keeps_its_strides_and_its_alignment(outcome, name):
    inputs, strides, offset = SLICES[name]
    honours = f"assert x.data_ptr() % 64 == {offset} * x.itemsize\nreturn x.as_strided((16, 8), {strides}).relu()"
    assert outcome("return x.relu()", honours, inputs) == "correct"
    assert outcome("return x.relu()", "return x.as_strided((16, 8), (8, 1)).relu()", inputs) == "incorrect"


UPDATES = {
    # The reference, a right kernel, and a wrong one.
    "skipped": ("c[4:12] = x\nreturn x * 2", "c[4:12].copy_(x)\nreturn x + x", "return x + x"),
    "misplaced": ("c[4:12] = x\nreturn x * 2", "c.data[4:12] = x\nreturn x + x", "c[5:13] = x\nreturn x + x"),
    "nothing returned": ("c[:8] += x / 3", "c[:8].add_(x, alpha=1 / 3)", "c[:8] += x / 4"),
    "on negatives only": ("c.data.relu_()\nreturn x * 2", "c.clamp_(min=0)\nreturn x + x", "return x + x"),
    "a small step": ("c[:8] -= 1e-5 * x\nreturn x * 2", "c[:8] -= x / 1e5\nreturn x + x", "return x + x"),
    "only returned": ("return c.mul_(3)", "return c.add_(2 * c)", "return c * 3"),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_argument_is_updated_as_the_reference_updates_it(outcome, name):
    reference, *kernels = UPDATES[name]
    found = [outcome(reference, kernel, "torch.rand(8, 8), torch.rand(16, 8)", "x, c") for kernel in kernels]
    assert found == ["correct", "incorrect"]


QUANTISED = {
    "int8": "{}.round().to(torch.int8)",
    "truncated": "{}.int()",
    "in place": "({} + 128.5).floor_().byte()",
    "dequantised": "{}.round() / 127",
    "e4m3": "{}.to(torch.float8_e4m3fn)",
    "e5m2": "{}.to(torch.float8_e5m2)",
}


@pytest.mark.parametrize("name", QUANTISED)
def test_a_tie_may_go_either_way_and_no_other_value_may(outcome, name):
    def scaled(by):
        return "y = " + QUANTISED[name].format(f"(x * ({by} / x.abs().amax(1, keepdim=True)))")

    # Off by a few float32 steps, so that some of these values are sure to cross a tie.
    reference, near, inputs = scaled(127) + "\nreturn y", scaled(127.0002), "torch.randn(64, 2048)"
    assert outcome(reference, near + "\nreturn y", inputs) == "correct"
    assert outcome(reference, scaled(127.02) + "\nreturn y", inputs) == "incorrect"


def test_ties_that_are_not_rare_must_be_rounded_by_the_references_rule(outcome):
    halves = "torch.randint(99, (64, 64)) / 2"
    assert outcome("return x.round().char()", "return (x + 0.5).floor().char()", halves) == "incorrect"


def test_an_index_is_exact_beside_a_quantised_output(outcome):
    forward = "i = x.argmax(1)\n{}return (x * 99).round().char(), i"
    assert outcome(forward.format(""), forward.format("i[0] += 1\n"), "torch.rand(999, 9)") == "incorrect"


def test_float8_inputs_do_not_stop_the_others_from_being_signed(outcome):
    inputs, reference = "torch.rand(9, 9), torch.rand(9, 9).to(torch.float8_e4m3fn)", "return (x * w.float()).relu()"
    assert outcome(reference, "return (w.float() * x).clamp(min=0)", inputs, "x, w") == "correct"
    assert outcome(reference, "return w.float() * x", inputs, "x, w") == "incorrect"
