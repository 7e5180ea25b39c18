"""What one of our environments is, whichever of verifiers' APIs runs it."""

from dataclasses import dataclass, field
from typing import Any

from ledger.recording.recorder import Rollout, RunPlan
from ledger.store import Store


class InfraError(Exception):
    """The rollout failed through no fault of the model's, and may be tried again."""


class UnknownReward(Exception):
    """The rollout has no reward, and trying it again would not give it one."""


@dataclass(frozen=True)
class Example:
    prompt: list[dict[str, str]]
    answer: str
    # It holds at least `problem_name`.
    info: dict[str, Any]


@dataclass(frozen=True)
class Feedback:
    text: str = ""
    # No further turn is wanted.
    settled: bool = False


@dataclass(frozen=True)
class Score:
    components: dict[str, float] = field(default_factory=dict)
    unknown_reason: str | None = None


class Rules:
    """`info` is one rollout's own copy of its example's, and is saved with it."""

    store: Store
    plan: RunPlan
    max_turns = 1

    def examples(self) -> list[Example]:
        raise NotImplementedError

    def preflight(self) -> object:
        """Raises if no rollout could succeed."""
        return self.store.exists()

    async def begin(self, rollout: Rollout, info: dict[str, Any]) -> None:
        pass

    async def respond(self, rollout: Rollout, answer: str, info: dict[str, Any], reply: str) -> Feedback:
        return Feedback()

    async def end(self, rollout_id: str) -> None:
        pass

    async def score(self, rollout: Rollout | None, info: dict[str, Any], reply: str | None) -> Score:
        """`reply` is the last one, or None if the rollout failed. A caller that scores its own text has no rollout."""
        raise NotImplementedError

    def close(self) -> None:
        """Stop the warm workers. They also stop when this process ends."""
        self.store.close()
