"""The options that commands share."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from ledger.analytics.lens import LensChoice
from ledger.api import Ledger
from ledger.audit.lenses import AS_IT_RAN
from ledger.cli.terminal import progress_bar

if TYPE_CHECKING:
    from ledger.store import Store

Location = Annotated[
    str | None,
    Option(
        "--ledger",
        metavar="PATH_OR_URL",
        help="A SQLite file or PostgreSQL URL. Default: $LEDGER_URL, else ledger.db.",
    ),
]
Format = Annotated[Literal["table", "csv", "json"], Option("--format", help="How to print the data.")]
RunnerName = Annotated[
    str | None,
    Option(
        "--runner",
        metavar="NAME",
        help="modal, local or local-unsandboxed. Default: $LEDGER_RUNNER, else modal.",
    ),
]
opened = ExitStack()


def open_store(location: str | None, *, look: bool = True) -> "Store":
    """Closed when the command ends. With `look`, anything but a current ledger or an empty place is an error now."""
    from ledger.store import Store

    store = Store(location)
    opened.callback(store.close)
    if look:
        store.exists()
    return store


def open_ledger(location: str | None, *, look: bool = True) -> Ledger:
    """As `open_store`, and it shows the progress of any projection that a question needs."""
    made = Ledger(open_store(location, look=look), opened.enter_context(progress_bar("Projecting")))
    opened.callback(made.close)
    return made


# By the lens's field: its flag, its type on a command line, and its option.
_LENS: dict[str, tuple[str, Any, Any]] = {
    "detectors": ("detector", list[str] | None, Option(
        metavar="ID", help="See rewards under this detector, or `none`. Repeat it, and the worst verdict wins.")),
    "policy": ("policy", str | None, Option(metavar="NAME_OR_FILE", help="See rewards under this policy.")),
    "scorer": ("scorer", str | None, Option(metavar="ID", help="See rewards with this scorer's score as the base.")),
    "measurements": ("measurements", Literal["original", "latest"], Option(
        help="Use each submission's first result, or its latest.")),
    "as_of": ("as_of", int | None, Option(metavar="POSITION", min=0, help="Ignore every event after this one.")),
    "only_run": ("only_run", str | None, Option(metavar="RUN", help="Count only this run in aggregates.")),
    "base_detectors": ("base_detector", list[str] | None, Option(
        metavar="ID", help="Compare with this detector, not with what each run used.")),
    "base_policy": ("base_policy", str | None, Option(
        metavar="NAME_OR_FILE", help="Compare with this policy, not with what each run used.")),
}  # fmt: skip
LENS_FLAGS = [flag for flag, _, _ in _LENS.values()]


def queries(command: Callable[..., None]) -> Callable[..., None]:
    """Marks a command that asks DuckDB, and gives pyarrow nothing that anyone else's code made."""
    command.queries = True  # type: ignore[attr-defined]
    return command


def with_lens(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the lens's options, gathered into its `lens` parameter."""
    added = [
        inspect.Parameter(
            flag, inspect.Parameter.KEYWORD_ONLY, default=getattr(AS_IT_RAN, field), annotation=Annotated[kind, option]
        )
        for field, (flag, kind, option) in _LENS.items()
    ]
    signature = inspect.signature(command)
    parameters = [*(p for p in signature.parameters.values() if p.name != "lens"), *added]

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        chosen = {field: given.pop(flag) for field, (flag, _, _) in _LENS.items()}
        command(lens=LensChoice(**{field: value for field, value in chosen.items() if value != []}), **given)

    wrapped.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
    return queries(wrapped)
