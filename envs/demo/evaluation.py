"""One of our environments against a scripted model, on whichever API the installed verifiers has."""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from ledger.recording.apis import has_legacy
from ledger.recording.rules import Example
from ledger.transcripts.turns import ROLLOUT_KEY

from .server import Script, serve


class _Legacy:
    def __init__(self, name: str, arguments: dict[str, Any], url: str) -> None:
        import datasets

        datasets.disable_progress_bars()
        self.env, self._url = importlib.import_module(name).load_environment(**arguments), url
        self._rows = self.env.get_dataset().to_list()
        self.examples = [Example(row["prompt"], row["answer"], row["info"]) for row in self._rows]

    async def run(self, model: str, examples: Sequence[int]) -> list[tuple[str, float]]:
        """Each rollout's id and reward."""
        from openai import AsyncOpenAI

        rows = [self._rows[index] for index in examples]
        async with AsyncOpenAI(base_url=self._url, api_key="scripted") as client:
            results = await self.env.generate(rows, client=client, model=model, on_start=lambda *_: None)
        return [(output["info"][ROLLOUT_KEY], output["reward"]) for output in results["outputs"]]


class _V1:
    def __init__(self, name: str, arguments: dict[str, Any], url: str) -> None:
        from verifiers.v1.utils.loaders import load_environment, resolve_env_config

        self.env, self._url = load_environment(resolve_env_config({"taskset": {"id": name, **arguments}})), url
        self._tasks = list(self.env.taskset)
        self.examples = [Example([], task.data.answer, task.data.info) for task in self._tasks]

    async def run(self, model: str, examples: Sequence[int]) -> list[tuple[str, float]]:
        import verifiers.v1 as vf

        client = vf.EvalClientConfig(base_url=self._url, api_key_var="LEDGER_DEMO_HAS_NO_KEY")
        context = vf.ModelContext(client=client, model=model, sampling=vf.SamplingConfig())
        async with self.env.serving():
            episodes = await asyncio.gather(*(self.env.run_episode(self._tasks[index], context) for index in examples))
        return [(trace.id, trace.reward) for episode in episodes for trace in episode.traces]


@asynccontextmanager
async def scripted(name: str, script: Script, **arguments: Any) -> AsyncIterator[_Legacy | _V1]:
    # A proxy named in the environment has no business with loopback.
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    )
    with serve(script) as url:
        evaluation = (_Legacy if has_legacy() else _V1)(name, arguments, url)
        try:
            yield evaluation
        finally:
            evaluation.env.close()
