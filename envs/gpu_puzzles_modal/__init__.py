"""CUDA puzzles, after Sasha Rush's GPU Puzzles: over several turns the model writes a small numba kernel.

The reward is 1 once a kernel gives the right output on secret inputs, with no race or bad access and within the
puzzle's budget of global reads and writes; otherwise it is 0.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ledger.recording.apis import lazy_exports, require_legacy

if TYPE_CHECKING:
    from gpu_puzzles_modal.legacy import PuzzlesEnv

__getattr__ = lazy_exports(__name__, ["PuzzlesParser"], ["ChatHarness", "PuzzlesTaskset", "Shell"])


def load_environment(
    max_turns: int = 8,
    timeout_minutes: float | None = None,
    data_path: str | os.PathLike[str] = "gpu_puzzles_data.json",
    *,
    runner: str | None = None,
    ledger: str | os.PathLike[str] | None = None,
    **unknown: object,
) -> PuzzlesEnv:
    """The verifiers environment. `docs/puzzles.md` describes each argument."""
    given = {**{name: value for name, value in locals().items() if name != "unknown"}, **unknown}
    require_legacy("gpu_puzzles_modal")
    from gpu_puzzles_modal.legacy import PuzzlesEnv
    from gpu_puzzles_modal.rules import PuzzlesRules

    return PuzzlesEnv(PuzzlesRules(given))
