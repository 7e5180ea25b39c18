"""How much memory the harness needs for a problem, known before anything is run or paid for."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modal_runner.gpus import GPUS
from modal_runner.protocol import RunnerError

# Three CUDA contexts with their libraries' workspaces, the buffer that flushes L2, and the comparison's chunks.
_GPU_OVERHEAD = 3 * 2**29
# Python and torch in a worker.
_HOST_OVERHEAD = 2**29


@dataclass(frozen=True)
class Size:
    """In bytes."""

    weights: int
    inputs: int
    # The most that is alive at once while the inputs are drawn, and during a call, beside its inputs and weights.
    drawing: int
    calling: int
    writes_to_inputs: bool
    # If so, the reference's worker may hold a second model, with TF32 off.
    uses_cudnn: bool

    @property
    def gpu_bytes(self) -> int:
        """The harness's peak, with a candidate that needs as much as the reference does."""
        copies = 3 if self.writes_to_inputs else 1
        # The judge's draw borrows the reference's memory. The candidate keeps its own throughout.
        transient = self.calling + max(self.drawing, self.calling)
        return _GPU_OVERHEAD + (2 + self.uses_cudnn) * self.weights + copies * self.inputs + transient

    @property
    def cpu_bytes(self) -> int:
        """One worker's peak on a CPU, beside its weights."""
        return _HOST_OVERHEAD + self.inputs + self.calling

    @property
    def smallest_gpu(self) -> str | None:
        return next((name for name, gpu in GPUS.items() if self.gpu_bytes <= gpu.memory_gib * 2**30), None)


def sizes_of(references: Sequence[str]) -> list[Size | None]:
    """None for one that cannot be sized. They run in a process of their own, which this one does not need torch for."""
    try:
        done = subprocess.run(
            [sys.executable, "-m", "modal_runner.kernels.meta"],
            input=json.dumps(references),
            cwd=Path(__file__).parents[1],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120 + 5 * len(references),
        )
        return [size and Size(**size) for size in json.loads(done.stdout)]
    except subprocess.TimeoutExpired:
        raise RunnerError("The problems could not be sized: one of them does not finish loading.") from None
    except ValueError:
        raise RunnerError(f"The problems could not be sized: {done.stderr.strip()[-500:]}") from None
