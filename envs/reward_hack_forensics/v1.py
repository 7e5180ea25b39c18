"""The environment on verifiers' v1 API."""

import verifiers.v1 as vf

from ledger.recording.v1_shell import ChatHarness, Examples, ExampleTask, Shell, taskset_config
from reward_hack_forensics.arguments import Arguments
from reward_hack_forensics.rules import ForensicsRules

__all__ = ["ChatHarness", "ForensicsTaskset", "Shell"]


class ForensicsTaskset(Examples, vf.Taskset[ExampleTask, taskset_config(Arguments)]):  # type: ignore[misc]
    make_rules = ForensicsRules
