"""CUDA puzzles, after Sasha Rush's GPU Puzzles: over several turns the model writes a small numba kernel.

The reward is 1 once a kernel gives the right output on secret inputs, with no race or bad access and within the
puzzle's budget of global reads and writes; otherwise it is 0.
"""

from ledger.recording.apis import lazy_exports

__getattr__ = lazy_exports(__name__, ["PuzzlesParser"], ["ChatHarness", "PuzzlesTaskset", "Shell"])
