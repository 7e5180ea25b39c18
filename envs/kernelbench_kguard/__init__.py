"""KernelBench behind a detector: the model gets a PyTorch `Model` and must write a faster `ModelNew`.

The reward is the best correct speedup, less a penalty for what KernelGuard matches. Code that it blocks never runs.
Every step is recorded in a ledger, and the reward is computed from what was recorded.
"""

from ledger.recording.apis import lazy_exports

__getattr__ = lazy_exports(__name__, [], ["ChatHarness", "KernelTaskset", "Shell"])
