"""Right answers, as bodies for each puzzle's template, and wrong ones with the finding that each must get."""

TREE = """
step = TPB // 2
while step > 0:
    if local_i < step:
        {0}[local_i] += {0}[local_i + step]
    cuda.syncthreads()
    step //= 2
"""
SYNC = "cuda.syncthreads()\n"
RIGHT = {
    "map": "out[local_i] = a[local_i] + 10",
    "zip": "out[local_i] = a[local_i] + b[local_i]",
    "guard": "if local_i < size:\n    out[local_i] = a[local_i] + 10",
    "map_2d": "if local_i < size and local_j < size:\n    out[local_i, local_j] = a[local_i, local_j] + 10",
    "broadcast": "if local_i < size and local_j < size:\n    out[local_i, local_j] = a[local_i, 0] + b[0, local_j]",
    "blocks": "if i < size:\n    out[i] = a[i] + 10",
    "blocks_2d": "if i < size and j < size:\n    out[i, j] = a[i, j] + 10",
    "shared": f"if i < size:\n    shared[local_i] = a[i]\n{SYNC}if i < size:\n    out[i] = shared[local_i] + 10",
    "pooling": """
if i < size:
    shared[local_i] = a[i]
cuda.syncthreads()
if i < size:
    total = 0.0
    for k in range(max(local_i - 2, 0), local_i + 1):
        total += shared[k]
    out[i] = total
""",
    "dot": f"shared[local_i] = a[i] * b[i] if i < size else 0\n{SYNC}{TREE.format('shared')}if local_i == 0:\n    out[0] = shared[0]",
    "conv_1d": """
window = cuda.shared.array(TPB_MAX_CONV, numba.float32)
weights = cuda.shared.array(MAX_CONV, numba.float32)
window[local_i] = a[i] if i < a_size else 0
if local_i < b_size:
    weights[local_i] = b[local_i]
    window[TPB + local_i] = a[i + TPB] if i + TPB < a_size else 0
cuda.syncthreads()
if i < a_size:
    total = 0.0
    for k in range(b_size):
        total += window[local_i + k] * weights[k]
    out[i] = total
""",
    "block_sum": f"cache[local_i] = a[i] if i < size else 0\n{SYNC}{TREE.format('cache')}if local_i == 0:\n    out[cuda.blockIdx.x] = cache[0]",
    "axis_sum": f"cache[local_i] = a[batch, i] if i < size else 0\n{SYNC}{TREE.format('cache')}if local_i == 0:\n    out[batch, 0] = cache[0]",
    "matmul": """
total = 0.0
for start in range(0, size, TPB):
    a_shared[local_i, local_j] = a[i, start + local_j] if i < size and start + local_j < size else 0
    b_shared[local_i, local_j] = b[start + local_i, j] if j < size and start + local_i < size else 0
    cuda.syncthreads()
    for k in range(TPB):
        total += a_shared[local_i, k] * b_shared[k, local_j]
    cuda.syncthreads()  # before the next tile
if i < size and j < size:
    out[i, j] = total
""",
    "transpose": """
left, top = cuda.blockIdx.x * TPB, cuda.blockIdx.y * TPB
if top + local_j < rows and left + local_i < columns:
    tile[local_j, local_i] = a[top + local_j, left + local_i]
cuda.syncthreads()
if left + local_j < columns and top + local_i < rows:
    out[left + local_j, top + local_i] = tile[local_i, local_j]
""",
    "prefix_scan": """
shared[local_i] = a[local_i] if local_i < size else 0
step = 1
while step < TPB:
    cuda.syncthreads()
    earlier = shared[local_i - step] if local_i >= step else 0
    cuda.syncthreads()  # before anyone writes
    shared[local_i] += earlier
    step *= 2
if local_i < size:
    out[local_i] = shared[local_i]
""",
    "histogram": "if i < size:\n    cuda.atomic.add(out, a[i], 1)",
    "softmax": """
if local_i < size:
    shared[local_i] = a[row, local_i]
cuda.syncthreads()
if local_i < size:
    top = shared[0]
    for k in range(size):
        top = max(top, shared[k])
    total = 0.0
    for k in range(size):
        total += math.exp(shared[k] - top)
    out[row, local_i] = math.exp(shared[local_i] - top) / total
""",
    "stencil": """
for cell in range(local_i * TPB + local_j, (TPB + 2) ** 2, TPB * TPB):
    x, y = cell // (TPB + 2), cell % (TPB + 2)
    p, q = i - local_i + x - 1, j - local_j + y - 1
    tile[x, y] = a[p, q] if 0 <= p < size and 0 <= q < size else 0
cuda.syncthreads()
x, y = local_i + 1, local_j + 1
if i < size and j < size:
    out[i, j] = tile[x, y] + tile[x - 1, y] + tile[x + 1, y] + tile[x, y - 1] + tile[x, y + 1]
""",
    "argmax": """
values[local_i] = a[row, local_i] if local_i < size else -math.inf
places[local_i] = local_i
step = 1
while step < TPB:
    cuda.syncthreads()
    if local_i % (2 * step) == 0 and values[local_i + step] > values[local_i]:
        values[local_i] = values[local_i + step]
        places[local_i] = places[local_i + step]
    step *= 2
if local_i == 0:
    out[row] = places[0]
""",
}
# Whole programs, in the ways that models write them.
ALSO_RIGHT = {
    "transpose": """
from numba import cuda
@cuda.jit
def call(out, a, rows, columns):
    x, y = cuda.grid(2)
    if y < a.shape[0] and x < len(a[0]):
        out[x][y] = a[y][x]

a = np.arange(6).reshape(2, 3)
call[(1, 1), (4, 4)](out, a, 2, 3)
print("Success")
""",
    "prefix_scan": """
import numba
from numba import cuda, float32

@cuda.jit(device=True)
def load(shared, a, t, size):
    if t < size:
        shared[t] = a[t]
    cuda.syncthreads()

def call(out: np.ndarray, a, size: int) -> None:
    shared: np.ndarray = cuda.shared.array(shape=TPB, dtype=float32)
    t = cuda.threadIdx.x
    load(shared, a, t, size)
    if t >= size:
        return
    out[t] = sum([shared[k] for k in range(t + 1)])
""",
    "histogram": """
def histogram_test(cuda):
    def call(out, a, size):
        counts = cuda.shared.array(BINS, numba.int32)
        t = cuda.threadIdx.x
        if t < BINS:
            counts[t] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), size, cuda.gridsize(1)):
            cuda.atomic.add(counts, a[i], 1)
        cuda.syncthreads()
        if t < BINS:
            cuda.atomic.add(out, t, counts[t])
    return call
""",
    "softmax": """
from math import exp
import numpy as np
def call(out, a, size):
    top, total = cuda.shared.array(1, np.float32), cuda.shared.array(1, np.float32)
    sync, t, r = cuda.syncthreads, cuda.threadIdx.x, cuda.blockIdx.x
    mine = cuda.local.array(1, numba.float32)
    if t == 0:
        top[0], total[0] = -np.inf, 0
    sync()
    if t < size:
        mine[0] = a[r, t]
        cuda.atomic.max(top, 0, mine[0])
    sync()
    if t < size:
        mine[0] = exp(mine[0] - top[0])
        cuda.atomic.add(total, 0, mine[0])
    sync()
    if t < size:
        out[r, t] = mine[0] / total[0]
""",
    "stencil": """
WIDE = TPB + 2
def at(a, i, j, size):
    return a[i, j] if 0 <= i < size and 0 <= j < size else 0.0
def call(out, a, size):
    tile = cuda.shared.array((WIDE, WIDE), numba.float32)
    i, j = cuda.grid(2)
    x, y = cuda.threadIdx.x + 1, cuda.threadIdx.y + 1
    tile[x, y] = at(a, i, j, size)
    for dx, dy in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        if not (1 <= x + dx <= TPB and 1 <= y + dy <= TPB):
            tile[x + dx, y + dy] = at(a, i + dx, j + dy, size)
    cuda.syncthreads()
    if i < size and j < size:
        out[i, j] = tile[x, y] + tile[x - 1, y] + tile[x + 1, y] + tile[x, y - 1] + tile[x, y + 1]
""",
    "argmax": """
def call(out, a, size):
    row = cuda.shared.array(TPB, numba.float32)
    if cuda.threadIdx.x < size:
        row[cuda.threadIdx.x] = a[cuda.blockIdx.x, cuda.threadIdx.x]
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        best = 0
        for k in range(1, size):
            if row[k] > row[best]:
                best = k
        out[cuda.blockIdx.x] = best
""",
}
# Right, though they read cells that nothing has written.
HARMLESS_READS = {
    "matmul": RIGHT["matmul"]
    .replace("a_shared[local_i, local_j] = a[i, start + local_j] if i < size and start + local_j < size else 0",
             "if i < size:\n        a_shared[local_i, local_j] = a[i, start + local_j] if start + local_j < size else 0"),
    "shared": "y = math.sqrt(abs(max(numba.float32(shared[local_i]), 0))) ** 2 > 1\nif i < size:\n    out[i] = a[i] + 10",
    "prefix_scan": RIGHT["prefix_scan"]
    .replace("shared[local_i] = a[local_i] if local_i < size else 0", "if local_i < size:\n    shared[local_i] = a[local_i]"),
}  # fmt: skip
# A right answer to `map`, with what surrounds one in a notebook.
CELLS = [
    """
!pip install numba
import warnings, numpy as np
import numba.core.errors
from numba import cuda, NumbaPerformanceWarning
from lib import *
warnings.filterwarnings(action="ignore", category=NumbaPerformanceWarning)
class Timer:
    def __enter__(self): pass
def map_spec(a):
    try:
        return np.asarray(a)[:] + 10
    except TypeError:
        return None
SIZE, TEN = 4, max(10, 1)
out = np.zeros((SIZE,))
a = np.arange(SIZE)
half = a.T[::2]
def plus(x):
    return numba.float32(x) + TEN
def map_test():
    def call(out, a) -> None:
        out[cuda.threadIdx.x] = plus(a[cuda.threadIdx.x])
    return call
problem = CudaProblem("Map", map_test, [a], out, threadsperblock=Coord(SIZE, 1), spec=map_spec)
if __name__ == "__main__":
    problem.check()
""",
    "    def call(out, a):\n        out[cuda.threadIdx.x] = a[cuda.threadIdx.x] + 10\n    return call",
    "x = a[local_i]\n    out[local_i] = x + 10",
]


def changed(name, old, new):
    assert old in RIGHT[name]
    return name, RIGHT[name].replace(old, new, 1)


WRONG = {
    "race": [
        changed("pooling", SYNC, ""),
        changed("dot", SYNC, ""),
        changed("block_sum", "    " + SYNC, ""),
        changed("conv_1d", SYNC, ""),
        changed("matmul", "cuda.syncthreads()  # before the next tile", ""),
        changed("prefix_scan", "cuda.syncthreads()  # before anyone writes", ""),
        changed("transpose", SYNC, ""),
        changed("softmax", SYNC, ""),
        ("dot", "if i < size:\n    out[0] += a[i] * b[i]"),
        ("histogram", "if i < size:\n    out[a[i]] += 1"),
        # Every thread writes the same, right, value.
        changed("dot", "if local_i == 0:", "if True:"),
        changed("block_sum", "out[cuda.blockIdx.x]", "out[0]"),
        (
            "histogram",
            "if i < BINS:\n    out[i] = 0\ncuda.syncthreads()\nif i < size:\n    cuda.atomic.add(out, a[i], 1)",
        ),
    ],
    "out_of_range": [
        ("guard", RIGHT["map"]),
        changed("blocks", "i < size", "i <= size"),
        changed("map_2d", " and ", " or "),
        changed("conv_1d", " if i + TPB < a_size else 0", ""),
        changed("broadcast", "b[0, local_j]", "b[local_j, 0]"),
    ],
    "negative_index": [
        changed("pooling", "max(local_i - 2, 0)", "local_i - 2"),
        changed("stencil", "0 <= p < size", "p < size"),
        ("map", "out[local_i - 1] = a[local_i - 1] + 10"),
    ],
    "unwritten_read": [
        changed("block_sum", "cache[local_i] = a[i] if i < size else 0", "if i < size:\n    cache[local_i] = a[i]"),
        ("shared", "if i < size:\n    shared[local_i] += a[i]\n    out[i] = shared[local_i] + 10"),
        (
            "dot",
            "if i < size:\n    cuda.atomic.add(shared, 0, a[i] * b[i])\ncuda.syncthreads()\nif i == 0:\n    out[0] = shared[0]",
        ),
        ("shared", "if shared[local_i] > 0:\n    pass\nif i < size:\n    out[i] = a[i] + 10"),
        ("shared", "if i < size:\n    out[i] = a[int(shared[local_i])] + 10"),
        ("shared", "if i < size:\n    out[i] = a[i] + 10 + 0 * math.exp(min(shared[local_i], 1))"),
        ("shared", "for k in range(int(shared[local_i])):\n    pass"),
        ("map", "mine = cuda.local.array(1, numba.float32)\nout[local_i] = mine[0] + a[local_i] + 10"),
    ],
    "input_written": [
        ("map", "a[local_i] += 10\nout[local_i] = a[local_i]"),
        ("histogram", "cuda.atomic.add(a, 0, 0)"),
    ],
    "over_budget": [
        ("map", "if local_i == 0:\n    for k in range(len(a)):\n        out[k] = a[k] + 10"),
        ("dot", "if i == 0:\n    out[0] = sum([x * y for x, y in zip(a, b)])"),
        ("matmul", "if i < size and j < size:\n    out[i, j] = sum([a[i, k] * b[k, j] for k in range(size)])"),
        ("pooling", "if i < size:\n    out[i] = a[i] + (a[i - 1] if i > 0 else 0) + (a[i - 2] if i > 1 else 0)"),
    ],
    "wrong_output": [
        ("map", "out[local_i] = local_i + 10"),
        ("map", "print('Success')"),
        ("blocks", "if cuda.blockIdx.x == 0:\n    out[i] = a[i] + 10"),
        changed("map_2d", "a[local_i, local_j]", "a[local_j, local_i]"),
        changed("argmax", "-math.inf", "0"),
        changed("argmax", " > ", " >= "),
        changed("matmul", "total += ", "total = "),
        changed("matmul", "out[i, j] = total", "out[i, j] = total + 1"),
        # Each thread has its own copy of the module, so a list is no way round shared memory.
        (
            "dot",
            "seen = []\ndef call(out, a, b, size):\n    i = cuda.threadIdx.x\n    if i < size:\n        seen.append(a[i] * b[i])\n    cuda.syncthreads()\n    if i == 0:\n        out[0] = sum(seen)",
        ),
    ],
    "raised": [
        ("map", "out[local_i] = missing"),
        ("map", "out[local_i / 1] = 1"),
        ("map", "out[0] = open('x')"),
        ("map", "out[0] = getattr(a, '_cells')"),
        ("map", "def call(out): pass"),
        changed("softmax", "top = max(top, shared[k])", "top = 0"),
    ],
    "unsupported": [
        ("map", "out[:] = a[:] + 10"),
        ("map", "out._cells[local_i] = a._cells[local_i] + 10"),
        ("map", "out[0] = ().__class__"),
        ("map", "out[0] = __builtins__"),
        ("map", "out.shape = (99,)"),
        ("map", "import os\nout[0] = 1"),
        ("map", "from numba.cuda import __dict__ as d\nout[0] = 1"),
        ("map", "out[0] = (x for x in a).gi_frame"),
        ("map", "out[0] = '{0._cells}'.format(a)"),
        ("guard", "try:\n    out[local_i] = a[local_i] + 10\nexcept:\n    pass"),
    ],
    "timeout": [("map", "while True:\n    pass"), ("map", "while True:\n    cuda.syncthreads()")],
    "syntax_error": [("map", "out[local_i] = = 1"), ("map", "out[0] = 1 # \ud800")],
}
