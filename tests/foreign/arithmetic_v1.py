"""The same on the v1 API."""

import asyncio

import verifiers.v1 as vf

from ledger.recording.v1_shell import ChatHarness

__all__ = ["Arithmetic", "ChatHarness", "Sums"]


class Data(vf.TaskData):
    answer: str


class Sum(vf.Task[Data]):
    @vf.reward
    async def right(self, trace):
        return float(trace.last_reply == self.data.answer)

    @vf.reward(weight=0.25)
    async def info_size(self, trace):
        return 1.0 + len(trace.info)


class SumsConfig(vf.TasksetConfig):
    cases: str = "ok,multi,fail,boom,kernel"
    api_key: str = ""


class Sums(vf.Taskset[Sum, SumsConfig]):
    def load(self):
        for index, case in enumerate(self.config.cases.split(",")):
            yield Sum(Data(idx=index, name=case, prompt=f"[{case}] What is 2+2?", answer="4"), self.config.task)


class Config(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(runtime={"type": "subprocess"}, max_turns=2)
    nudge: str = "Try again."


class Arithmetic(vf.Env[Config]):
    async def run(self, task, agents):
        if task.data.name == "unborn":
            raise RuntimeError("no agent ever ran")
        async with agents.agent.interaction(task) as chat:
            segment = await chat.turn()
            while not segment.terminated and segment.last_reply != task.data.answer:
                if task.data.name == "boom":
                    raise RuntimeError("a bug in the environment")
                if task.data.name == "slow":
                    await asyncio.sleep(60)
                segment = await chat.turn(self.config.nudge)
