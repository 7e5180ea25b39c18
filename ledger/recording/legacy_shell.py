"""One of our environments on verifiers' legacy API."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import verifiers as vf
from datasets import Dataset

from ledger.recording import rules as neutral
from ledger.recording.legacy import LegacyRecorder
from ledger.transcripts.messages import text_of
from ledger.transcripts.turns import ROLLOUT_KEY


class UnknownReward(vf.Error):  # type: ignore[misc]
    """The rollout has no reward, and trying it again would not give it one."""


@contextmanager
def _as_verifiers_errors() -> Iterator[None]:
    """These fail one rollout. Any other exception stops the evaluation."""
    try:
        yield
    except neutral.InfraError as error:
        raise vf.InfraError(str(error)) from None
    except neutral.UnknownReward as error:
        raise UnknownReward(str(error)) from None


class LegacyShell(vf.MultiTurnEnv):  # type: ignore[misc]
    """`rewards` are the subclass's reward functions, which verifiers names its metrics after."""

    def __init__(self, rules: neutral.Rules, arguments: dict[str, Any], rewards: list[Any], **more: Any) -> None:
        self._rules = rules
        dataset = Dataset.from_list([example.__dict__ for example in rules.examples()])
        super().__init__(
            dataset=dataset,
            eval_dataset=dataset,
            rubric=vf.Rubric(funcs=rewards, weights=[1.0] * len(rewards), **more),
            # A worker process rebuilds the environment from these two, and learns the ledger from its environment.
            env_id=rules.plan.env,
            env_args={name: value for name, value in arguments.items() if name != "ledger" and value is not None},
            **more,
        )
        self.max_turns = rules.max_turns
        self._recorder = LegacyRecorder(self, rules.store, rules.plan, rules.preflight)

    async def setup_state(self, state: Any) -> Any:
        state["problem_name"] = state["info"].get("problem_name")
        with _as_verifiers_errors():
            await self._rules.begin(self._recorder.rollout_of(state), state["info"])
        return state

    async def add_trajectory_step(self, state: Any, trajectory_step: Any) -> None:
        """Each reply is judged as it arrives, because the last one is never given to `env_response`."""
        await super().add_trajectory_step(state, trajectory_step)
        rollout, reply = self._recorder.rollout_of(state), text_of(trajectory_step["completion"][-1]["content"])
        with _as_verifiers_errors():
            feedback = await self._rules.respond(rollout, state.get("answer", ""), state["info"], reply)
        state["feedback"], state["settled"] = feedback.text, feedback.settled

    @vf.stop  # type: ignore[untyped-decorator]
    async def settled(self, state: Any) -> bool:
        return bool(state.get("settled"))

    async def env_response(self, messages: Any, state: Any, **kwargs: Any) -> Any:
        return [vf.UserMessage(content=state["feedback"])]

    @vf.cleanup(priority=200)  # type: ignore[untyped-decorator]
    async def end_sandbox(self, state: Any) -> None:
        await self._rules.end(state["trajectory_id"])

    async def _component(self, name: str, state: Any, completion: Any = None, info: Any = None) -> float:
        """verifiers wants a number and turns an exception into 0, so an unknown reward is marked as an error."""
        completion, info = completion or state.get("completion"), info or state["info"]
        reply = None
        if completion and not state.get("error"):
            reply = completion if isinstance(completion, str) else text_of(completion[-1]["content"])
        try:
            rollout = self._recorder.rollout_of(state) if ROLLOUT_KEY in info else None
            score = await self._rules.score(rollout, info, reply)
        except Exception as error:
            state["error"] = state.get("error") or vf.InfraError(f"The reward could not be worked out: {error}")
            raise
        if score.unknown_reason and not state.get("error"):
            state["error"] = UnknownReward(f"The reward is unknown: {score.unknown_reason}.")
        return score.components.get(name, 0.0)

    def close(self) -> None:
        """Stop the warm workers. They also stop when this process ends."""
        self._rules.close()
