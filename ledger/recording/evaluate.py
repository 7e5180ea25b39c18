"""verifiers' own evaluation command, in this process, with whatever environment it loads recorded."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

from ledger.recording.apis import has_legacy, has_v1
from ledger.recording.workers import WRAPPER, ledger_for_workers
from ledger.store import Store

_V1_ONLY = re.compile(r"@$|--(env|client|sampling|run|serve|select)\.|--no-(push|rich|serve)$")


def evaluate(arguments: Sequence[str], store: Store, record: Callable[[Any], Any]) -> None:
    v1 = not has_legacy() or (_meant_for_v1(arguments) and has_v1())
    if v1:
        _after("verifiers.v1.utils.loaders", "load_environment", record)
        _after("verifiers.v1.serve", "env_config_data", _wrapped)
    else:
        for module in ("verifiers", "verifiers.legacy"):
            if importlib.util.find_spec(module):
                _after(module, "load_environment", record)
    # 0.3 has both APIs, and calls the v1 command `eval`.
    commands = metadata.distribution("verifiers").entry_points
    (command,) = (v1 and commands.select(name="eval")) or commands.select(name="vf-eval")
    sys.argv = ["vf-eval", *arguments]
    with ledger_for_workers(store):
        command.load()()


def _meant_for_v1(arguments: Sequence[str]) -> bool:
    if any(map(_V1_ONLY.match, arguments)):
        return True
    name = arguments[0].rpartition("/")[2].partition("@")[0].replace("-", "_") if arguments else ""
    if not name.isidentifier() or not importlib.util.find_spec(name):
        return False
    return not hasattr(importlib.import_module(name), "load_environment")


def _wrapped(config: dict[str, Any]) -> dict[str, Any]:
    return config if config["id"] == WRAPPER else {**config, "id": WRAPPER, "wraps": config["id"]}


def _after(module_name: str, name: str, change: Callable[[Any], Any]) -> None:
    module = importlib.import_module(module_name)
    inner = getattr(module, name)
    setattr(module, name, lambda *args, **kwargs: change(inner(*args, **kwargs)))
