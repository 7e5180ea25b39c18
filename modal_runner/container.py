"""What runs inside a Modal container. It is apart from the app, whose module has another name when deployed by path."""

import json
import os

from modal_runner.harness import Harness
from modal_runner.protocol import Device, Request, RunnerError

# For a stand-in for Modal that has no GPU: set to `cpu` in its containers.
DEVICE_VARIABLE = "LEDGER_CONTAINER_DEVICE"


def measure(request: str) -> str:
    return _answer(request, "cpu" if os.environ.get(DEVICE_VARIABLE) == "cpu" else "cuda")


def build(request: str) -> str:
    return _answer(request, "cpu")


def marker() -> None:
    pass


def _answer(request: str, device: Device) -> str:
    harness = Harness("container", device=device)
    try:
        return json.dumps(harness.run(Request.from_json(json.loads(request))).to_json())
    except RunnerError as error:
        return json.dumps({"refused": str(error)})
    finally:
        harness.close()
