"""What recording adds to an evaluation of 1,000 rollouts, 64 at a time, against a model that takes 200 ms.

python -m benchmarks.recording
"""

import asyncio
import logging
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from aiohttp import web

import ledger
from ledger.events import RolloutFinished
from ledger.store import Store

ROLLOUTS, AT_ONCE, MODEL_S, REPEATS = 1000, 64, 0.2, 5
# Prompts of 1 kB and replies of 2 kB, each distinct.
CASES = ",".join(f"{n} {'and so on ' * 100}" for n in range(ROLLOUTS))


def model(ports):
    async def answer(request):
        asked = await request.json()
        await asyncio.sleep(MODEL_S)
        message = {"role": "assistant", "content": "4", "reasoning_content": asked["messages"][-1]["content"] * 2}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        usage = {"prompt_tokens": 250, "completion_tokens": 500, "total_tokens": 750}
        fields = {"id": "c", "object": "chat.completion", "created": 0, "model": "m"}
        return web.json_response({**fields, "choices": [choice], "usage": usage})

    async def serve():
        app = web.Application()
        app.router.add_post("/v1/chat/completions", answer)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        ports.put(runner.addresses[0][1])
        await asyncio.Event().wait()

    asyncio.run(serve())


async def legacy(url, wrap):
    import arithmetic
    import verifiers as vf
    from openai import AsyncOpenAI

    env, quiet = wrap(arithmetic.load_environment(CASES)), lambda *_: None
    async with AsyncOpenAI(base_url=url, api_key="none") as raw:
        client = vf.OpenAIChatCompletionsClient(raw)
        started = time.perf_counter()
        await env.evaluate(client=client, model="m", max_concurrent=AT_ONCE, on_start=quiet, on_progress=quiet)
        return time.perf_counter() - started


async def v1(url, wrap):
    import verifiers.v1 as vf
    from arithmetic_v1 import Sums, SumsConfig
    from verifiers.v1.utils.loaders import load_environment, resolve_env_config

    env = wrap(load_environment(resolve_env_config({"taskset": {"id": "arithmetic_v1"}})))
    client = vf.EvalClientConfig(base_url=url, api_key_var="NONE")
    context = vf.ModelContext(client=client, model="m", sampling=vf.SamplingConfig())
    tasks = iter(list(Sums(SumsConfig(cases=CASES))))

    async def worker():
        for task in tasks:
            await env.run_episode(task, context)

    started = time.perf_counter()
    async with env.serving():
        await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
    return time.perf_counter() - started


def main():
    import datasets

    datasets.disable_progress_bars()
    logging.disable(logging.INFO)
    sys.path.append(str(Path(__file__).parents[1] / "tests/foreign"))
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=model, args=(ports,), daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}/v1"
    for evaluate in (legacy, v1):
        pairs = []
        for _ in range(REPEATS + 1):
            with tempfile.TemporaryDirectory() as folder, ledger.open(f"{folder}/ledger.db") as opened:
                Store(f"{folder}/ledger.db").migrate()
                plain = asyncio.run(evaluate(url, lambda env: env))
                pairs.append((plain, asyncio.run(evaluate(url, lambda env: ledger.record(env, opened)))))
                assert [stored.event.status for stored in opened.read(kind=RolloutFinished)] == ["completed"] * ROLLOUTS
        plain, recorded = map(median, zip(*pairs[1:], strict=True))
        print(f"{evaluate.__name__}: {recorded:.2f} s against {plain:.2f} s, so {recorded / plain - 1:+.1%}.")


if __name__ == "__main__":
    main()
