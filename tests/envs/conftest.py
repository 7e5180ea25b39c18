import asyncio
from pathlib import Path

import pytest

from ledger_demo.server import serve
from tests.modal_runner.kernels import DOUBLE


def fenced(code):
    return f"Here it is.\n```python\n{code}\n```"


@pytest.fixture(autouse=True)
def in_every_test(one_worker, no_triage_note):
    pass


@pytest.fixture
def problems():
    """A KernelBench folder with one problem."""
    Path("KernelBench/level1").mkdir(parents=True)
    Path("KernelBench/level1/1_Double.py").write_text(DOUBLE)
    return Path("KernelBench").resolve()


@pytest.fixture
def load(problems):
    from kernelbench_kguard import load_environment

    loaded = []

    def make(**arguments):
        loaded.append(load_environment(**{"problems": problems, "runner": "local", "num_perf_trials": 8, **arguments}))
        return loaded[-1]

    yield make
    for env in loaded:
        env.close()


@pytest.fixture
def with_model():
    """Runs `use(client)` against a model that gives these replies in order, and the last one from then on.

    A reply that defines a class is fenced. An exception is a failed request, and a function is called for its reply.
    """
    from openai import AsyncOpenAI

    def run(replies, use):
        run.asked = asked = []

        def script(model, messages):
            asked.append(messages)
            reply = replies[min(len(asked), len(replies)) - 1]
            if isinstance(reply, Exception):
                raise reply
            reply = reply() if callable(reply) else reply
            return fenced(reply) if "class " in reply else reply

        async def main(url):
            async with AsyncOpenAI(base_url=url, api_key="sk-made-up-0123456789abcdef", max_retries=0) as client:
                return await use(client)

        with serve(script) as url:
            return asyncio.run(main(url))

    return run


@pytest.fixture
def evaluate(with_model):
    def run(env, *replies, **options):
        return with_model(replies, lambda client: env.evaluate(client=client, model="m", **options))["outputs"]

    return run
