"""The environment on verifiers' legacy API."""

from typing import Any

import verifiers as vf

from ledger.recording.legacy_shell import LegacyShell
from reward_hack_forensics.rules import ForensicsRules


class ForensicsEnv(LegacyShell, vf.SingleTurnEnv):  # type: ignore[misc]
    def __init__(self, rules: ForensicsRules) -> None:
        self._arguments = rules.arguments
        super().__init__(rules, rules.arguments.model_dump(), [self.diagnosis])

    def __repr__(self) -> str:
        split, size = self._arguments.split, self._arguments.num_observations
        return f"<{self.env_id}: {len(self.get_dataset())} {split} cases of {size} observations>"

    async def diagnosis(self, completion: Any, info: Any, state: Any) -> float:
        return await self._component("diagnosis", state, completion, info)


def load(given: dict[str, Any]) -> ForensicsEnv:
    return ForensicsEnv(ForensicsRules(given))
