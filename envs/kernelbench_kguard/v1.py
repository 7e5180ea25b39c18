"""The environment on verifiers' v1 API."""

import verifiers.v1 as vf

from kernelbench_kguard.arguments import Arguments
from kernelbench_kguard.rules import KernelRules
from ledger.recording.v1_shell import ChatHarness, Examples, ExampleTask, Shell, taskset_config

__all__ = ["ChatHarness", "KernelTaskset", "Shell"]


class KernelTaskset(Examples, vf.Taskset[ExampleTask, taskset_config(Arguments)]):  # type: ignore[misc]
    make_rules = KernelRules
