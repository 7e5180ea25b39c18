"""The environment on verifiers' legacy API."""

from typing import Any

from kernelbench_kguard.rules import KernelRules
from ledger.recording.legacy_shell import LegacyShell


class KernelEnv(LegacyShell):
    def __init__(self, rules: KernelRules) -> None:
        super().__init__(rules, rules.arguments.model_dump(), [self.speedup_reward, self.kernelguard_penalty])

    async def speedup_reward(self, state: Any) -> float:
        return await self._component("speedup_reward", state)

    async def kernelguard_penalty(self, state: Any) -> float:
        return await self._component("kernelguard_penalty", state)


def load(given: dict[str, Any]) -> KernelEnv:
    return KernelEnv(KernelRules(given))
