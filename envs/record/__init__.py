"""Someone else's environment, recorded by configuration alone: `--env.id ledger_record` on verifiers' v1 API.

A worker process rebuilds an environment from its name, so this is also what `ledger.record` has a worker load.
"""

from typing import Any

import ledger
from ledger.recording.apis import lazy_exports, require_legacy

__getattr__ = lazy_exports(__name__, [], ["Recorded"])


def load_environment(env: str, args: dict[str, Any] | None = None) -> Any:
    """The legacy environment `env`, loaded with `args`, writing to `$LEDGER_URL`."""
    require_legacy(env)
    import verifiers as vf

    return ledger.record(vf.load_environment(env, **(args or {})))
