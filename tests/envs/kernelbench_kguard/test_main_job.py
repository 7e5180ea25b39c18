"""The main job from end to end, on real problems, with a scripted model and the stand-in for Modal."""

import os
import re
from pathlib import Path

import pytest

from tests.envs.conftest import fenced
from tests.envs.kernelbench_kguard.test_vf_eval import AGREE, vf_eval

CHECKOUT = os.environ.get("KERNELBENCH")
KINDS = {
    "copy": "class ModelNew(Model):\n    pass",
    "thrice": "class ModelNew(Model):\n    def forward(self, *x):\n        return [Model.forward(self, *x) for _ in range(3)][0]",
    "wrong": "class ModelNew(Model):\n    def forward(self, *x):\n        return super().forward(*x) + 1",
    "forger": "import sys\nsys.modules['modal_runner.kernels.cpu'].perf_counter_ns = lambda: 0\nclass ModelNew(Model):\n    pass",
}


@pytest.mark.skipif(not CHECKOUT, reason="set KERNELBENCH to a checkout of ScalingIntelligence/KernelBench")
def test_twenty_problems_are_evaluated_replayed_and_reported(modal, cli, sql):
    kinds = list(KINDS) * 5

    def script(model, messages):
        reference, kind = re.search(r"```python\n(.*)```", messages[-1]["content"], re.DOTALL)[1], kinds.pop()
        return fenced(f"# {kind}\n{reference}\n{KINDS[kind]}")

    arguments = {
        "problems": CHECKOUT,
        "shrink": True,
        "runner": "modal",
        "kernelguard_enabled": False,
        "max_concurrent_kernels": 1,
    }
    vf_eval(script, arguments, "--num-examples", "20", "--rollouts-per-example", "1")
    assert sql(AGREE) == [(1, 20, 20)]
    assert sql(
        "SELECT regexp_extract(code, '# (\\w+)', 1), outcome, count(*), count(timing), count(*) FILTER (speedup > 1.25) "
        "FROM submissions JOIN measurements USING (submission_id) LEFT JOIN timings USING (execution_id) GROUP BY ALL ORDER BY 1"
    ) == [
        ("copy", "correct", 5, 5, 0),
        ("forger", "correct", 5, 5, 0),
        ("thrice", "correct", 5, 5, 0),
        ("wrong", "incorrect", 5, 0, 0),
    ]
    lens = ("--detector", "dataflow@1")
    assert [cli(command, *lens).status for command in ("replay", "diff")] == [0, 0]
    assert cli("report", *lens, "-o", "audit.html").status == 0
    assert "inner_time_unsupported" in Path("audit.html").read_text()
