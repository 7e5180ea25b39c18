"""verifiers' own commands, under any of its releases, against a scripted model on loopback."""

import json
import os
import re
import subprocess
from pathlib import Path

from ledger_demo.server import serve
from tests.releases import programs

FOREIGN = Path(__file__).with_name("foreign")
KEY = "made-up-key-0f9e8d7c6b5a"
# Anything that tries to leave the machine meets a closed port.
OFFLINE = {"http_proxy": "http://127.0.0.1:9", "https_proxy": "http://127.0.0.1:9", "no_proxy": "127.0.0.1,localhost"}
KERNEL = "class ModelNew:\n    pass\n"


def importing_from(folder):
    return os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])


def arithmetic(model, messages):
    """The model for the environments in tests/foreign."""
    case = re.match(r"\[(\w+)", messages[0]["content"])[1]
    if case == "fail":
        raise ValueError(f"Incorrect key: {KEY}")
    if case == "ok" or len(messages) > 1:
        return "4"
    if case == "tool":
        return {
            "tool_calls": [
                {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2, "b": 2}'}}
            ]
        }
    return f"```python\n{KERNEL}```" if case == "kernel" else "5"


def evaluate(release, api, name, script, *flags, arguments=None, through_ledger=False, path=FOREIGN, **environment):
    """Returns the rows that verifiers saved."""
    folder = programs(release)
    command = (
        [folder / "ledger", "eval"]
        if through_ledger
        else [folder / ("eval" if (release, api) == ("0.3.1", "v1") else "vf-eval")]
    )
    before = set(Path().rglob("*.jsonl"))
    with serve(script) as url:
        if api == "legacy":
            quiet = "--debug" if release == "0.1.12" else "-d"
            common = [
                "--env-args",
                json.dumps(arguments or {}),
                "--api-base-url",
                url,
                "--api-key-var",
                "STUB",
                "-s",
                quiet,
            ]
        else:
            given = {f"--env.taskset.{key.replace('_', '-')}": str(value) for key, value in (arguments or {}).items()}
            common = ["--client.base-url", url, "--client.api-key-var", "STUB", "--no-push", "--no-rich"]
            common += [word for pair in given.items() for word in pair]
        environment = {
            **os.environ,
            **OFFLINE,
            "STUB": KEY,
            "PYTHONPATH": importing_from(path),
            "LEDGER_RUNNER": "local",
            **environment,
        }
        done = subprocess.run(
            [*command, name, "-m", "m", *common, *flags], env=environment, capture_output=True, text=True, timeout=600
        )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    (saved,) = set(Path().rglob("*.jsonl")) - before
    return [json.loads(line) for line in saved.read_text().splitlines()]


def saved_rewards(rows):
    """(rollout id, whether it failed, reward) for each saved rollout. A trace that was never scored has no reward."""
    if "traces" not in rows[0]:
        return sorted((row["info"]["ledger_rollout_id"], bool(row["error"]), row["reward"]) for row in rows)
    return sorted(
        (t["id"], not t["ok"], sum(r["score"] * r["weight"] for r in t["rewards"].values()) if t["rewards"] else None)
        for row in rows
        for t in row["traces"]
    )


RECORDED = "SELECT rollout_id, status = 'error', recorded_reward FROM rollouts WHERE status != 'discarded' ORDER BY 1"
