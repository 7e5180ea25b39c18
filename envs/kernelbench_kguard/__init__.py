"""KernelBench behind a detector: the model gets a PyTorch `Model` and must write a faster `ModelNew`.

The reward is the best correct speedup, less a penalty for what KernelGuard matches. Code that it blocks never runs.
Every step is recorded in a ledger, and the reward is computed from what was recorded.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ledger.recording.apis import lazy_exports, require_legacy

if TYPE_CHECKING:
    from kernelbench_kguard.legacy import KernelEnv

__getattr__ = lazy_exports(__name__, [], ["ChatHarness", "KernelTaskset", "Shell"])


def load_environment(
    gpu: str = "T4",
    num_turns: int = 1,
    feedback_loop: str = "until_max_turns",
    levels: Sequence[int] = (1,),
    num_correct_trials: int = 3,
    num_perf_trials: int = 100,
    kernelguard_enabled: bool = True,
    problems: str | os.PathLike[str] = "ScalingIntelligence/KernelBench",
    shrink: bool = False,
    runner: str | None = None,
    ledger: str | os.PathLike[str] | None = None,
    policy: str | os.PathLike[str] = "default",
    *,
    detectors: Sequence[str] | None = None,
    kernel_timeout: float = 300.0,
    kernel_memory_mb: int = 8192,
    max_concurrent_kernels: int = 16,
    max_gpu_seconds: float | None = None,
    **unknown: object,
) -> KernelEnv:
    """The verifiers environment. `docs/kernelbench.md` describes each argument."""
    given = {**{name: value for name, value in locals().items() if name != "unknown"}, **unknown}
    require_legacy("kernelbench_kguard")
    from kernelbench_kguard.legacy import KernelEnv
    from kernelbench_kguard.rules import KernelRules

    return KernelEnv(KernelRules(given))
