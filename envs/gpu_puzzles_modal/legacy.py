"""The environment on verifiers' legacy API."""

from typing import Any

import verifiers as vf

from gpu_puzzles_modal.rules import PuzzlesRules
from gpu_puzzles_modal.solutions import solution_in
from ledger.recording.legacy_shell import LegacyShell


class PuzzlesParser(vf.Parser):  # type: ignore[misc]
    def parse(self, text: str) -> str:
        """The last block that holds a solution, as a whole function or a body; empty if there is none."""
        return (solution_in(text) or "").rstrip()


class PuzzlesEnv(LegacyShell):
    def __init__(self, rules: PuzzlesRules) -> None:
        self.timeout_minutes = rules.timeout_minutes
        super().__init__(rules, rules.arguments.model_dump(), [self.solved], parser=PuzzlesParser())

    @vf.stop(priority=50)  # type: ignore[untyped-decorator]
    async def puzzle_solved(self, state: Any) -> bool:
        state["is_solved"] = bool(state.get("settled"))
        return bool(state["is_solved"])

    async def solved(self, state: Any) -> float:
        return await self._component("solved", state)


def load(given: dict[str, Any]) -> PuzzlesEnv:
    return PuzzlesEnv(PuzzlesRules(given))
