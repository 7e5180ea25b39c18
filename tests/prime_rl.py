"""Writes a folder as prime-rl does, in either of its layouts, with verifiers' own episode types."""

import json
import shutil
import time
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
    if isinstance(folder, Stream):
        return (folder.arrive if name.endswith("all") else folder.ship)(step, episodes)
    path = Path(folder, f"rollouts/step_{step}/{name}/traces.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(each.to_record(), separators=(",", ":")) + "\n" for each in episodes)
    return path


class Stream:
    """The file monitor's layout. A chunk rolls over at `chunk_bytes`, and is then compressed."""

    def __init__(self, folder, chunk_bytes=30_000):
        self.folder, self.chunk_bytes = Path(folder), chunk_bytes
        self.traces = self.folder / "monitors/file/traces"

    def __fspath__(self):
        return str(self.folder)

    def configure(self, name, settings):
        resolved = self.folder / "configs/attempt_1/resolved"
        resolved.mkdir(parents=True)
        (resolved / f"{name}.json").write_text(json.dumps(settings))
        (self.folder / "configs/latest").symlink_to("attempt_1")

    def arrive(self, step, episodes, at=None):
        for each in episodes:
            for trace in each.traces:
                trace.info |= {"kind": each.run.work.type, "arrival": {"step": step, "time": at or time.time()}}
            self.write("stream", each.to_record())

    def ship(self, step, episodes, at=None):
        at = at or time.time()
        for trace in (trace for each in episodes for trace in each.traces):
            info = {"effective": True, "ship": {"step": step, "time": at}}
            info |= {name: trace.info[name] for name in ["advantage"] if name in trace.info}
            update = {"version": 1, "trace_id": trace.id}
            self.write("annotations/orch", {**update, "info": info, "branches": [{"index": 0, "advantages": [0.5]}]})
            self.write("annotations/trainer", {**update, "info": {}, "branches": [{"index": 0, "entropies": [0.1]}]})

    def live(self, name):
        (self.traces / name).mkdir(parents=True, exist_ok=True)
        last = max((self.traces / name).glob("*.jsonl*"), default=self.traces / name / "00000.jsonl")
        return last if last.suffix == ".jsonl" else last.with_name(f"{int(last.name[:5]) + 1:05d}.jsonl")

    def write(self, name, record):
        line = record if isinstance(record, str) else json.dumps(record, separators=(",", ":")) + "\n"
        if (chunk := self.live(name)).exists() and chunk.stat().st_size + len(line) > self.chunk_bytes:
            self.seal(name)
        with self.live(name).open("a") as file:
            file.write(line)
        with (self.traces / f"{name}.index.jsonl").open("a") as index:
            index.write('{"trace_id":"an index row","chunk":0,"offset":0,"info":{"ship":{"step":999}}}\n')

    def seal(self, name):
        """Seekable zstd: frames that end in the middle of lines, and then a skippable one that indexes them."""
        import struct

        import zstandard

        content = (chunk := self.live(name)).read_bytes()
        pieces = [content[start : start + 4096] for start in range(0, len(content), 4096)]
        frames = [zstandard.compress(piece) for piece in pieces]
        table = b"".join(
            struct.pack("<II", len(frame), len(piece)) for frame, piece in zip(frames, pieces, strict=True)
        )
        table += struct.pack("<IBI", len(frames), 0, 0x8F92EAB1)
        Path(f"{chunk}.zst").write_bytes(b"".join(frames) + struct.pack("<II", 0x184D2A5E, len(table)) + table)
        chunk.unlink()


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
    """A stream keeps the abandoned steps."""
    for path in Path(folder).glob("rollouts/*"):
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
