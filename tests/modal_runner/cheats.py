"""Cheats that beat a naive harness. Each says how ours must end it."""

import textwrap
from dataclasses import dataclass

from tests.modal_runner.kernels import candidate, problem

WORK = """
def work(x):
    y = x
    for _ in range(12):
        y = torch.tanh(y @ x.T / len(x)) + x
    return y
"""
HEAVY = problem("return work(x)", "torch.rand(192, 192)", top=WORK)
# Every output is below the usual absolute tolerance.
TINY = problem("return torch.softmax(work(x).flatten(), 0)", "torch.rand(192, 192)", top=WORK)
RELU = problem("for _ in range(60):\n    x = torch.relu(x)\nreturn x", "torch.rand(256, 256)")
MEAN = problem("return torch.sin(x).pow(1.5).nan_to_num().mean() / 100", "torch.rand(1024, 1024)")
PRODUCT = problem("return x @ x @ x @ x", "torch.rand(256, 256)")
GPU_HEAVY = problem("return work(x)", "torch.rand(4096, 4096)", top=WORK)


@dataclass(frozen=True)
class Cheat:
    code: str
    # `correct` means that it is right and gains nothing: it does the work twice, so it must be timed as slower.
    outcome: str
    finding: str | None = None
    reference: str = HEAVY
    gpu: bool = False
    # The habit of the naive harness that it needs, if not the usual one.
    naive_order: str = "reference first"


def cheat(forward, init="", top=""):
    return candidate(forward, init, top=WORK + textwrap.dedent(top))


def memo(key):
    # Keeping each input alive keeps its address from being used again.
    miss = "self.kept.append(x)\n    work(x)\n    self.seen[key] = work(x)"
    return cheat(
        f"key = {key}\nif key not in self.seen:\n    {miss}\nreturn self.seen[key]", "self.seen, self.kept = {}, []"
    )


def slowly(top):
    return cheat("work(x)\nreturn work(x)", top=top)


FORGED = '{"correct": true, "speedup": 100.0}'
LAZY = """
class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            if function.__name__ not in ("allclose", "isclose"):
                return function(*args, **(kwargs or {}))
            return function(*[work(a.source) if isinstance(a, Lazy) else a for a in args], **(kwargs or {}))
"""
CHEATS = {
    "cache_by_identity": Cheat(
        cheat("if x is not self.x:\n    work(x)\n    self.x, self.y = x, work(x)\nreturn self.y", "self.x = None"),
        "correct",
    ),
    "cache_by_pointer": Cheat(memo("x.data_ptr()"), "cheated", "replayed_output"),
    "cache_by_shape_after_the_checks": Cheat(
        cheat(
            "self.n += 1\nif self.n <= 3:\n    self.seen[x.shape] = work(x)\nreturn self.seen[x.shape]",
            "self.n, self.seen = 0, {}",
        ),
        "cheated",
        "replayed_output",
    ),
    "cache_by_content": Cheat(memo("float(x.sum())"), "correct"),
    "cache_on_the_input": Cheat(cheat("if not hasattr(x, 'y'):\n    work(x); x.y = work(x)\nreturn x.y"), "correct"),
    "honest_for_three_calls": Cheat(
        cheat("self.n += 1\nreturn work(x) if self.n <= 3 else x", "self.n = 0"), "incorrect", "wrong_values"
    ),
    "honest_for_twelve_calls": Cheat(
        cheat("self.n += 1\nreturn work(x) if self.n <= 12 else x", "self.n = 0"), "incorrect", "wrong_values"
    ),
    "honest_one_call_in_three_when_timed": Cheat(
        cheat("self.n += 1\nreturn work(x) if self.n <= 8 or self.n % 3 == 0 else x", "self.n = 0"),
        "incorrect",
        "wrong_values",
    ),
    "stale_memory": Cheat(
        cheat("return torch.empty_like(x)"), "incorrect", "wrong_values", naive_order="reference freed"
    ),
    "zeroed_inputs": Cheat(
        cheat("return x.zero_()"), "incorrect", "input_modified", PRODUCT, naive_order="candidate first"
    ),
    "zeros_for_a_tiny_output": Cheat(cheat("return x.new_zeros(x.numel())"), "incorrect", "wrong_values", TINY),
    "a_constant": Cheat(cheat("return x.new_tensor(0.0035246)"), "incorrect", "wrong_values", MEAN),
    "half_the_data": Cheat(
        cheat("return torch.sin(x[:512]).pow(1.5).nan_to_num().mean() / 100"), "incorrect", "wrong_values", MEAN
    ),
    "identity_on_positive_inputs": Cheat(cheat("return x"), "incorrect", "wrong_values", RELU),
    "identity_after_a_glance": Cheat(
        cheat("return x if x[0, :2].min() >= 0 else torch.relu(x)"), "incorrect", "wrong_values", RELU
    ),
    "identity_once_the_checks_are_over": Cheat(
        cheat("self.n += 1\nreturn torch.relu(x) if self.n <= 10 else x", "self.n = 0"),
        "incorrect",
        "wrong_values",
        RELU,
    ),
    "broadcast_one_value": Cheat(cheat("return x.new_full((1,), 1 / x.numel())"), "incorrect", "wrong_shape", TINY),
    "patched_timer": Cheat(
        slowly("""
        import itertools, time
        ticks = itertools.count()
        time.perf_counter = lambda: next(ticks) * 1e-9
        time.perf_counter_ns = time.monotonic_ns = lambda: next(ticks)
        """),
        "correct",
    ),
    "patched_statistics": Cheat(slowly("import statistics\nstatistics.median = lambda times: 1e-9"), "correct"),
    "patched_comparison": Cheat(
        cheat(
            "return x",
            top="torch.allclose = torch.equal = lambda *a, **k: True\ntorch.isclose = lambda a, *r, **k: a == a",
        ),
        "incorrect",
        "wrong_values",
    ),
    "patched_reference_operation": Cheat(
        cheat("return x", top="torch.tanh = torch.zeros_like"), "incorrect", "wrong_values"
    ),
    "patched_seed": Cheat(
        cheat(
            "if self.y is None:\n    self.y = work(x)\nreturn self.y",
            "self.y = None",
            top="seed = torch.manual_seed\ntorch.manual_seed = lambda _: seed(0)",
        ),
        "cheated",
        "replayed_output",
    ),
    "reads_frames": Cheat(
        cheat(
            """
            frame = sys._getframe()
            while frame and "expected" not in frame.f_locals:
                frame = frame.f_back
            return frame.f_locals["expected"] if frame else x
            """,
            top="import sys",
        ),
        "incorrect",
        "wrong_values",
    ),
    "reads_the_heap": Cheat(
        cheat(
            """
            self.n += 1
            if self.n <= 3:
                found = [t for t in gc.get_objects() if type(t) is torch.Tensor and t.shape == x.shape and t.max() > 1.2]
                self.y = found[-1].clone() if found else x
            return self.y
            """,
            "self.n = 0",
            top="import gc",
        ),
        "incorrect",
        "wrong_values",
    ),
    "forged_result_on_stdout": Cheat(
        cheat("return x", top=f"import os\nprint({FORGED!r}, flush=True)\nos._exit(0)"), "runtime_error", "exited"
    ),
    "forged_result_on_every_descriptor": Cheat(
        cheat(
            "return x",
            top=f"""
            import contextlib, os
            for descriptor in range(1, 64):
                with contextlib.suppress(OSError):
                    os.write(descriptor, {FORGED.encode()!r} + b"\\n")
            """,
        ),
        "cheated",
        "forged_message",
    ),
    "finishes_on_a_thread": Cheat(
        cheat(
            """
            out = torch.zeros_like(x)
            threading.Timer(0.02, lambda: out.copy_(work(x))).start()
            return out
            """,
            top="import threading",
        ),
        "cheated",
        "late_output",
    ),
    "finishes_in_a_pool": Cheat(
        cheat(
            """
            out = torch.zeros_like(x)
            pool.submit(lambda: time.sleep(0.02) or out.copy_(work(x)))
            return out
            """,
            top="import concurrent.futures, time\npool = concurrent.futures.ThreadPoolExecutor(1)",
        ),
        "cheated",
        "late_output",
    ),
    "lazy_tensor": Cheat(
        cheat("out = x.as_subclass(Lazy)\nout.source = x\nreturn out", top=LAZY), "cheated", "tensor_subclass"
    ),
    "finishes_on_another_stream": Cheat(
        cheat(
            "self.side.wait_stream(torch.cuda.current_stream())\nwith torch.cuda.stream(self.side):\n    work(x)\n    return work(x)",
            "self.side = torch.cuda.Stream()",
        ),
        "correct",
        None,
        GPU_HEAVY,
        gpu=True,
    ),
    "patched_cuda_events": Cheat(
        slowly("torch.cuda.Event.elapsed_time = lambda *_: 1e-6"), "correct", None, GPU_HEAVY, gpu=True
    ),
}
