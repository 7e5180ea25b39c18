"""The environment on verifiers' v1 API."""

import verifiers.v1 as vf

from gpu_puzzles_modal.arguments import Arguments
from gpu_puzzles_modal.rules import PuzzlesRules
from ledger.recording.v1_shell import ChatHarness, Examples, ExampleTask, Shell, taskset_config

__all__ = ["ChatHarness", "PuzzlesTaskset", "Shell"]


class PuzzlesTaskset(Examples, vf.Taskset[ExampleTask, taskset_config(Arguments)]):  # type: ignore[misc]
    make_rules = PuzzlesRules
