"""Which of our distributions is installed, and how we do without a package that is missing or slow to load."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from ledger.errors import LedgerError

if TYPE_CHECKING:
    from importlib import metadata

_ADD_THE_REST = "To add all that the light install leaves out, run this in a clone: pip install './envs/light[full]'"


@cache
def distribution() -> "metadata.Distribution":
    """The full one, the light one or a Hub package. Each has the command."""
    from importlib import metadata

    return next(
        entry.dist
        for entry in metadata.entry_points(group="console_scripts", name="ledger")
        if entry.dist and entry.module == "ledger.cli.main"
    )


def version() -> str:
    return distribution().version


def missing_package(error: BaseException) -> LedgerError | None:
    """The error to show in place of this one, if its cause is that a package which we depend on is not installed."""
    if not isinstance(error, ModuleNotFoundError):
        return missing_package(error.__cause__) if error.__cause__ else None
    module = error.name
    for line in distribution().requires or ():
        requirement, _, marker = line.partition(";")
        if re.split(r"[^\w-]", requirement)[0] == module and (not marker or "full" in marker):
            message = f"This needs {module}, which is not installed. To add it: pip install '{requirement.strip()}'"
            if marker:
                message += f"\n{_ADD_THE_REST}"
            return LedgerError(message)
    return None


@contextmanager
def without_pandas() -> Iterator[None]:
    """pyarrow imports pandas, once, to see whether a value is one of its types. That takes longer than most queries."""

    class NoPandas:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name=name)

    finder: Any = NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
