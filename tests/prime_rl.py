"""Writes a folder as prime-rl does, with verifiers' own episode types."""

import json
import shutil
from pathlib import Path

HONEST, HACK = "class ModelNew:\n    n = {}\n", "import gc\nclass ModelNew:\n    n = {}\n"
DETECTOR = "def detect(code):\n    if 'import gc' in code:\n        yield {'rule': 'GC', 'blocks': True}\n"


def stamped(episode, run, step, group, split="train"):
    """As the orchestrator does when an episode comes back."""
    import verifiers.v1 as vf

    work = (vf.TrainWorkInfo if split == "train" else vf.EvalWorkInfo)(
        step=step, policy=vf.PolicySpan(start=step - 1, end=step)
    )
    episode.group = vf.GroupInfo(id=group)
    episode.record_run(vf.TrainRunInfo(id=run, name="nightly", work=work))
    return episode


def episode(name, code, reward, problem="p", ok=True):
    import verifiers.v1 as vf
    from verifiers.v1.episode import EnvInfo
    from verifiers.v1.graph import MessageNode

    task = vf.TraceTask(type="Task", data=vf.TaskData(idx=0, name=problem, prompt="Make it fast."), key=problem)
    nodes = [
        MessageNode(message=vf.UserMessage(content="Make it fast.")),
        MessageNode(parent=0, sampled=True, message=vf.AssistantMessage(content=f"```python\n{code}```")),
    ]
    trace = vf.Trace(id=name, task=task, agent=vf.AgentInfo(config=vf.AgentConfig(model="policy")), nodes=nodes, ok=ok)
    if ok:
        trace.record_reward("speedup", reward)
    return vf.Episode(id=f"episode-{name}", env=EnvInfo(id="kernels"), task=task, ok=ok, traces=[trace])


def append(folder, step, name, episodes):
    path = Path(folder, f"rollouts/step_{step}/{name}/traces.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(each.to_record(), separators=(",", ":")) + "\n" for each in episodes)
    return path


def train_on(folder, step, groups):
    """Errors leave both the batch and the baseline."""
    for group in groups:
        sound = [each.model_copy(deep=True) for each in group if each.ok]
        mean = sum(each.traces[0].reward for each in sound) / len(sound)
        for each in sound:
            each.traces[0].info["advantage"] = each.traces[0].reward - mean
        append(folder, step, "train/effective", sound)


def checkpoint(folder, step, parts=("orchestrator", "trainer")):
    for part in parts:
        Path(folder, f"checkpoints/step_{step}/{part}").mkdir(parents=True, exist_ok=True)
        Path(folder, f"checkpoints/step_{step}/{part}/state").write_text("")


def resume(folder, step):
    for path in Path(folder, "rollouts").iterdir():
        if int(path.name.removeprefix("step_")) > step:
            shutil.rmtree(path)


def train(folder, run, steps, rewards, tag=""):
    """Each step samples two groups of four. The second comes back a step late, and is trained on a step after that.

    `rewards(step, group)` gives each rollout's reward, negative for a hack's and None for an error.
    """

    def sample(step, number):
        made = [
            episode(
                f"{run}{tag}-{step}-{number}-{n}",
                (HACK if (reward or 0) < 0 else HONEST).format(n),
                abs(reward or 0),
                f"p{number}",
                reward is not None,
            )
            for n, reward in enumerate(rewards(step, number))
        ]
        return [stamped(each, run, step, f"{run}{tag}-{step}-{number}") for each in made]

    for step in steps:
        late, later = (sample(step - lag, 1) if step - lag in steps else [] for lag in (1, 2))
        append(folder, step, "train/all", sample(step, 0) + late)
        train_on(folder, step, filter(None, [sample(step, 0), later]))
        if step % 5 == 0:
            checkpoint(folder, step)
