"""An `Env` that stands for whichever one its taskset would have had."""

from typing import Any

import verifiers.v1 as vf
from pydantic import ConfigDict, model_validator
from verifiers.v1.utils.loaders import load_environment, resolve_env_config

import ledger

_OWN = ("id", "wraps", "ledger")


def _inner(settings: dict[str, Any]) -> Any:
    theirs = {name: value for name, value in settings.items() if name not in _OWN}
    return resolve_env_config({**theirs, "id": settings.get("wraps") or ""})


class RecordedConfig(vf.EnvConfig):  # type: ignore[misc]
    # The agents and settings are those of the environment within.
    model_config = ConfigDict(extra="allow")

    wraps: str = ""
    """The `env.id` that this one took the place of, if there was one."""
    ledger: str | None = None
    """A path or PostgreSQL URL. Default: $LEDGER_URL, else ledger.db."""

    @model_validator(mode="before")
    @classmethod
    def _with_the_inner_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not data.get("taskset"):
            return data
        return {**dict(_inner(data)), **{name: data[name] for name in _OWN if name in data}}


class Recorded(vf.Env[RecordedConfig]):  # type: ignore[misc]
    def __new__(cls, config: RecordedConfig) -> Any:
        return ledger.record(load_environment(_inner(config.model_dump(mode="json"))), config.ledger)
