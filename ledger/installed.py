"""Which of our two distributions is installed, and what to say of a package that the light one leaves out."""

import re
from importlib import metadata

from ledger.errors import LedgerError

_ADD_THE_REST = "To add all that the light install leaves out, run this in a clone: pip install './envs/light[full]'"


def _distribution() -> metadata.Distribution:
    try:
        return metadata.distribution("rollout-ledger")
    except metadata.PackageNotFoundError:
        return metadata.distribution("rollout-ledger-light")


def version() -> str:
    return _distribution().version


def not_installed(module: str | None) -> LedgerError | None:
    """The error to show when `module` is not found, or None if it is no package that we depend on."""
    for line in _distribution().requires or ():
        requirement, _, marker = line.partition(";")
        if re.split(r"[^\w-]", requirement)[0] == module and (not marker or "full" in marker):
            message = f"This needs {module}, which is not installed. To add it: pip install '{requirement.strip()}'"
            if marker:
                message += f"\n{_ADD_THE_REST}"
            return LedgerError(message)
    return None
