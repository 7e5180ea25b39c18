"""The environment itself: each reply is checked until one solves the puzzle."""

import asyncio
from typing import Any

from gpu_puzzles_modal import prompts
from gpu_puzzles_modal.arguments import Arguments
from gpu_puzzles_modal.checker import check
from gpu_puzzles_modal.data import load_puzzles
from gpu_puzzles_modal.runners import make_sessions, preflight
from gpu_puzzles_modal.solutions import program, solution_in
from ledger.errors import InputError
from ledger.events import PuzzleChecked
from ledger.recording.recorder import Rollout, RunPlan
from ledger.recording.rules import Example, Feedback, InfraError, Rules, Score
from ledger.store import Store
from modal_runner.puzzles.sessions import Session, SessionLost


class PuzzlesRules(Rules):
    def __init__(self, given: dict[str, Any]) -> None:
        self.arguments = arguments = Arguments.checked("gpu_puzzles_modal", given)
        self.store = Store(arguments.ledger)
        self.store.exists()
        self._puzzles = load_puzzles(arguments.data_path)
        self.max_turns = arguments.max_turns
        self.timeout_minutes = arguments.timeout_minutes or 10 * arguments.max_turns
        self._sessions = make_sessions(arguments.runner, self.timeout_minutes)
        self._open: dict[str, Session] = {}
        recorded = {**arguments.model_dump(exclude={"ledger"}), "runner": self._sessions.name}
        self.plan = RunPlan("gpu_puzzles_modal", recorded)

    def examples(self) -> list[Example]:
        return [Example(prompts.opening(puzzle), "", {"problem_name": name}) for name, puzzle in self._puzzles.items()]

    def preflight(self) -> None:
        preflight(self._sessions)

    async def begin(self, rollout: Rollout, info: dict[str, Any]) -> None:
        self._open[rollout.rollout_id] = self._sessions.open()

    async def respond(self, rollout: Rollout, answer: str, info: dict[str, Any], reply: str) -> Feedback:
        puzzle, solution = self._puzzles[info["problem_name"]], solution_in(reply)
        code = solution and program(solution, puzzle)
        try:
            checked = await check(rollout, self._open[rollout.rollout_id], self._sessions.name, puzzle, code)
        except SessionLost as error:
            raise InfraError(str(error)) from None
        return Feedback(prompts.feedback(checked, code), checked.solved)

    async def end(self, rollout_id: str) -> None:
        if session := self._open.pop(rollout_id, None):
            await session.end()

    async def score(self, rollout: Rollout | None, info: dict[str, Any], reply: str | None) -> Score:
        if rollout is None:
            raise InputError("A puzzle is scored from the ledger, and this rollout was not recorded there.")
        stored = await asyncio.to_thread(self.store.of_rollout, rollout.rollout_id)
        solved = any(isinstance(s.event, PuzzleChecked) and s.event.solved for s in stored)
        return Score({"solved": float(solved)}, "rollout_error" if reply is None else None)

    def close(self) -> None:
        self._sessions.close()
        super().close()
