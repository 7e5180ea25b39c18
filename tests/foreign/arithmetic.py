"""An environment that knows nothing of the ledger, on verifiers' legacy API. Each case ends in its own way."""

import json

import verifiers as vf
from datasets import Dataset


class Arithmetic(vf.MultiTurnEnv):
    @vf.stop
    async def answered(self, state):
        return bool(state["trajectory"]) and state["trajectory"][-1]["completion"][-1]["content"] == "4"

    async def env_response(self, messages, state, **_):
        case = state["info"]["name"]
        if case == "infra":
            raise vf.InfraError("the sandbox is down")
        if case == "goodbye":
            state["final_env_response"] = [vf.UserMessage(content="Goodbye.")]
            return state["final_env_response"]
        calls = messages[-1].get("tool_calls") or []
        results = [vf.ToolMessage(tool_call_id=c.id, content=str(sum(json.loads(c.arguments).values()))) for c in calls]
        return results or [vf.UserMessage(content="Try again.")]


def right(completion, answer):
    return float(bool(completion) and completion[-1]["content"] == answer)


def info_size(info):
    """It would change if the ledger left anything in the environment's state."""
    return len(info)


def load_environment(cases="ok,multi,tool,fail,infra,goodbye,kernel", **_):
    rows = [{"question": f"[{case}] What is 2+2?", "answer": "4", "info": {"name": case}} for case in cases.split(",")]
    rubric = vf.Rubric(funcs=[right, info_size], weights=[1.0, 0.25])
    return Arithmetic(dataset=Dataset.from_list(rows), eval_dataset=Dataset.from_list(rows), rubric=rubric, max_turns=2)
