"""Another name for `gpu_puzzles_modal`."""

from typing import Any

import gpu_puzzles_modal


def __getattr__(name: str) -> Any:
    return getattr(gpu_puzzles_modal, name)
