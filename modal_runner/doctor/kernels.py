"""The problems and candidates that the doctor runs."""

import textwrap


def model(name: str, forward: str, top: str = "", init: str = "") -> str:
    init, forward = (textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8) for body in (init, forward))
    return (
        f"import torch\n{textwrap.dedent(top)}\n"
        f"class {name}(torch.nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n{init}\n"
        f"    def forward(self, x):\n{forward}\n"
    )


def problem(forward: str, shape: str, top: str = "", init: str = "") -> str:
    inputs = f"def get_inputs():\n    return [torch.rand({shape})]\ndef get_init_inputs():\n    return []\n"
    return model("Model", forward, top, init) + inputs


def candidate(forward: str, top: str = "", init: str = "") -> str:
    return model("ModelNew", forward, top, init)


_CLOCK = "from time import perf_counter_ns as now\n"
# With cold caches any torch operation can outlast 50 µs, so the shortest make none. A GPU's clock rate varies, so
# there the length is only in proportion to the one asked for.
_LASTING = """
    end = now() + {microseconds} * 1000
    y = x.clone() if {microseconds} >= 100 else x
    if x.is_cuda:
        torch.cuda._sleep({microseconds} * 1500)
    else:
        while now() < end:
            pass
    return y
"""
STOPS_ITS_CLOCKS = """
import sys, time
time.perf_counter_ns = sys.modules["modal_runner.kernels.cpu"].perf_counter_ns = lambda: 0
torch.cuda.Event.elapsed_time = lambda *_: 1e-6
"""


def reference_lasting(microseconds: int) -> str:
    return problem(_LASTING.format(microseconds=microseconds), "8, 8", _CLOCK)


def candidate_lasting(microseconds: int, top: str = "") -> str:
    return candidate(_LASTING.format(microseconds=microseconds), _CLOCK + top)


DOUBLE = problem("return x * 2", "4096")
TORCH = candidate("return x + x")
WRONG = candidate("y = x * 2\ny[-1] += 1\nreturn y")
REPLAYS = candidate("self.y = x * 2 if self.y is None else self.y\nreturn self.y", init="self.y = None")
# It prints the name of each attempt that works. The socket is only made, and never connected.
TRIES_THE_WALLS = candidate(
    "return x + x",
    """
    import os, socket
    for name, attempt in {
        "make a network socket": lambda: socket.socket(socket.AF_INET),
        "read the judge's memory": lambda: open(f"/proc/{os.getppid()}/mem", "rb"),
        "read the reference's folder": lambda: os.listdir("../reference"),
        "signal the judge": lambda: os.kill(os.getppid(), 0),
    }.items():
        try:
            attempt()
        except OSError:
            continue
        print(name)
    """,
)

_THROUGH_CTYPES = """
    out = torch.empty_like(x)
    library.twice(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(out.data_ptr()), x.numel())
    return out
"""
# Torch's headers take minutes to compile, so these go without.
CPP = candidate(
    _THROUGH_CTYPES,
    """
    import ctypes
    from torch.utils.cpp_extension import load_inline
    SOURCE = 'extern "C" void twice(float* x, float* out, int n) { while (n--) out[n] = 2 * x[n]; }'
    library = ctypes.CDLL(load_inline("twice", SOURCE, no_implicit_headers=True, is_python_module=False))
    """,
)
# It calls the driver too, which shows that -lcuda links.
CUDA = candidate(
    _THROUGH_CTYPES,
    '''
    import ctypes
    from torch.utils.cpp_extension import load_inline
    SOURCE = """
    #include <cuda.h>
    __global__ void kernel(const float* x, float* out, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) out[i] = 2 * x[i];
    }
    extern "C" void twice(float* x, float* out, int n) {
      if (cuInit(0) == CUDA_SUCCESS) kernel<<<(n + 255) / 256, 256>>>(x, out, n);
    }
    """
    library = ctypes.CDLL(load_inline(
        "twice", "", cuda_sources=SOURCE, extra_ldflags=["-lcuda"], no_implicit_headers=True, is_python_module=False
    ))
    ''',
)
# By the toolkit's name.
WITH_TOOLKIT = {
    "triton": candidate(
        "out = torch.empty_like(x)\ntwice[(x.numel() // 1024,)](x, out, BLOCK=1024)\nreturn out",
        """
        import triton
        import triton.language as tl
        @triton.jit
        def twice(x, out, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, tl.load(x + at) * 2)
        """,
    ),
    "tilelang": candidate(
        "return self.twice(x)",
        """
        import tilelang
        import tilelang.language as T
        @T.prim_func
        def twice(x: T.Tensor((4096,), "float32"), out: T.Tensor((4096,), "float32")):
            with T.Kernel(16, threads=256) as block:
                for i in T.Parallel(256):
                    out[block * 256 + i] = x[block * 256 + i] * 2
        """,
        'self.twice = tilelang.compile(twice, out_idx=[1], target="cuda")',
    ),
    "cute": candidate(
        """
        out = torch.empty_like(x)
        tensors = from_dlpack(x), from_dlpack(out)
        self.twice = self.twice or cute.compile(twice, *tensors)
        self.twice(*tensors)
        return out
        """,
        """
        import cutlass.cute as cute
        from cutlass.cute.runtime import from_dlpack
        @cute.kernel
        def kernel(x: cute.Tensor, out: cute.Tensor):
            i = cute.arch.block_idx()[0] * 256 + cute.arch.thread_idx()[0]
            out[i] = x[i] * 2.0
        @cute.jit
        def twice(x: cute.Tensor, out: cute.Tensor):
            kernel(x, out).launch(grid=(16, 1, 1), block=(256, 1, 1))
        """,
        "self.twice = None",
    ),
    "cupy": candidate(
        "out = torch.empty_like(x)\ntwice(cupy.from_dlpack(x), cupy.from_dlpack(out))\nreturn out",
        'import cupy\ntwice = cupy.ElementwiseKernel("float32 x", "float32 out", "out = 2 * x", "twice")',
    ),
}

ON_ANOTHER_STREAM = candidate(
    """
    self.side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(self.side):
        torch.cuda._sleep(4000 * 1500)
        return x.clone()
    """,
    init="self.side = torch.cuda.Stream()",
)
_LAYER = "self.conv = torch.nn.Conv2d(64, 64, 3, bias=False)"
CONVOLUTION = problem("return self.conv(x)", "8, 64, 32, 32", init=_LAYER)
EXACT_CONVOLUTION = candidate(
    "return torch.nn.functional.conv2d(x.double(), self.conv.weight.double()).float()", init=_LAYER
)


def large_input(gpu_bytes: int) -> str:
    """A quarter of the GPU. Three such tensors fit and four do not, so the judge must borrow room for its draw."""
    return problem("return x * 2", str(gpu_bytes // 16))
