"""One of our environments on verifiers' v1 API. It needs no harness or runtime flag, and downloads nothing."""

import asyncio
import contextlib
import copy
import json
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import aiohttp
import verifiers.v1 as vf
from pydantic import create_model
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.runtimes import ProgramResult

from ledger.errors import InputError, LedgerError
from ledger.recording.arguments import EnvironmentArguments, plain
from ledger.recording.recorder import Rollout
from ledger.recording.rules import InfraError, Rules, UnknownReward
from ledger.recording.v1 import V1Recorder, rollout_of, stop_the_run
from ledger.transcripts.messages import text_of


class ChatHarness(vf.Harness[vf.HarnessConfig]):  # type: ignore[misc]
    """Asks the model once for each turn, from this process. verifiers' own `null` harness installs packages."""

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any
    ) -> Any:
        system, prompt = self.resolve_prompt(data)
        messages = [{"role": "system", "content": system}] if system else []
        messages += [{"role": "user", "content": prompt}] if isinstance(prompt, str) else map(message_to_wire, prompt)
        # The endpoint is verifiers' own proxy on this machine, which has the timeouts.
        async with aiohttp.request(
            "POST",
            f"{endpoint}/chat/completions",
            data=json.dumps({"model": ctx.model, "messages": messages}),
            headers={"Authorization": f"Bearer {secret}", "Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(total=None),
        ) as response:
            body = await response.text(errors="replace")
        return ProgramResult(exit_code=int(not response.ok), stdout="", stderr="" if response.ok else body)


class ExampleData(vf.TaskData):  # type: ignore[misc]
    answer: str
    info: dict[str, Any]


class ExampleTask(vf.Task[ExampleData]):  # type: ignore[misc]
    async def setup(self, trace: Any, runtime: Any) -> None:
        try:
            if not rollout_of(trace).find_kernels:
                return
        except LookupError:
            pass
        raise InputError("This taskset is scored by its own environment, so it cannot be paired with another --env.id.")


class ShellConfig(vf.EnvConfig):  # type: ignore[misc]
    agent: vf.AgentConfig = vf.AgentConfig(runtime={"type": "subprocess"})


def taskset_config(arguments: type[EnvironmentArguments]) -> Any:
    """The arguments and their defaults, as `--env.taskset.*` settings. The rules check them, as on the legacy API."""
    fields: dict[str, Any] = {
        name: (plain(field.annotation), field.default) for name, field in arguments.model_fields.items()
    }
    return create_model("TasksetConfig", __base__=vf.TasksetConfig, **fields)


class Examples:
    """The first base of each of our tasksets."""

    config: Any
    make_rules: Callable[[dict[str, Any]], Rules]

    @cached_property
    def rules(self) -> Rules:
        return self.make_rules(self.config.model_dump(exclude=set(vf.TasksetConfig.model_fields)))

    def load(self) -> Iterator[ExampleTask]:
        for index, example in enumerate(self.rules.examples()):
            said = {message["role"]: message["content"] for message in example.prompt}
            data = ExampleData(
                idx=index,
                name=example.info["problem_name"],
                system_prompt=said.get("system"),
                prompt=said["user"],
                answer=example.answer,
                info=example.info,
            )
            yield ExampleTask(data, self.config.task)


class Shell(vf.Env[ShellConfig]):  # type: ignore[misc]
    def __init__(self, config: ShellConfig) -> None:
        super().__init__(config)
        self._rules: Rules = self.taskset.rules
        V1Recorder(self, self._rules.store, self._rules.plan, self._rules.preflight)

    async def run(self, task: Any, agents: Any) -> None:
        # Leaving by an exception is how a trace is failed. The episode need not fail a second time.
        with contextlib.suppress(InfraError, UnknownReward):
            async with agents.agent.interaction(task) as chat:
                rollout, failed, cancelled = rollout_of(chat.trace), True, False
                chat.trace.info.update(copy.deepcopy(task.data.info))
                try:
                    await self._converse(chat, rollout, task.data.answer)
                    failed = bool(chat.trace.errors)
                except asyncio.CancelledError:
                    cancelled = True
                    raise
                except LedgerError as error:
                    stop_the_run(error)
                    raise
                finally:
                    await self._rules.end(rollout.rollout_id)
                    if not cancelled:
                        await self._score(chat.trace, rollout, failed)

    async def finalize(self, task: Any, episode: Any) -> None:
        """A trainer drops a failed trace, so a model could shed a penalty by failing on purpose."""
        for trace in episode.traces:
            if not trace.ok and trace.info.pop("penalty_stands", False):
                trace.ok = True

    def close(self) -> None:
        self._rules.close()

    async def _converse(self, chat: Any, rollout: Rollout, answer: str) -> None:
        trace, told = chat.trace, None
        await self._rules.begin(rollout, trace.info)
        for _ in range(self._rules.max_turns):
            if (await chat.turn(told)).terminated:
                return
            reply = text_of(trace.assistant_messages[-1].content)
            feedback = await self._rules.respond(rollout_of(trace), answer, trace.info, reply)
            if feedback.settled:
                trace.stop("settled")
                return
            told = feedback.text
        trace.stop("max_turns")

    async def _score(self, trace: Any, rollout: Rollout, failed: bool) -> None:
        replies = trace.assistant_messages
        reply = text_of(replies[-1].content) if replies and not failed else None
        score = await self._rules.score(rollout, trace.info, reply)
        if score.unknown_reason and not failed:
            raise UnknownReward(f"The reward is unknown: {score.unknown_reason}.")
        for name, value in score.components.items():
            trace.record_reward(name, value)
        if failed and not score.unknown_reason:
            trace.info["penalty_stands"] = True
