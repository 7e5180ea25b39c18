"""The options that commands share."""

import functools
import inspect
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from ledger.api import open_views
from ledger.cli.terminal import progress_bar

if TYPE_CHECKING:
    from ledger.analytics.connection import Analytics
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


@dataclass(frozen=True)
class LensOptions:
    detector: Annotated[
        list[str] | None,
        Option(
            metavar="ID",
            help="See rewards under this detector, or `none`. Repeat it, and the worst verdict wins.",
        ),
    ] = None
    policy: Annotated[str | None, Option(metavar="NAME_OR_FILE", help="See rewards under this policy.")] = None
    scorer: Annotated[str | None, Option(metavar="ID", help="See forensics rewards under this scorer.")] = None
    measurements: Annotated[
        Literal["original", "latest"], Option(help="Use each submission's first result, or its latest.")
    ] = "original"
    as_of: Annotated[int | None, Option(metavar="POSITION", min=0, help="Ignore every event after this one.")] = None
    only_run: Annotated[str | None, Option(metavar="RUN", help="Count only this run in aggregates.")] = None
    base_detector: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Compare with this detector, not with what each run used."),
    ] = None
    base_policy: Annotated[
        str | None,
        Option(metavar="NAME_OR_FILE", help="Compare with this policy, not with what each run used."),
    ] = None

    def flags(self) -> list[str]:
        """As they would be typed, without `--as-of`."""
        given = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) and value != f.default}
        given.pop("as_of", None)
        each = (
            (name, item) for name, value in given.items() for item in (value if isinstance(value, list) else [value])
        )
        return [word for name, item in each for word in (f"--{name.replace('_', '-')}", item)]

    def views(self, store: "Store", rollouts: Collection[str] | None = None) -> "Analytics":
        views = open_views(
            store, self.detector or None, self.policy, self.measurements, self.as_of, self.base_detector or None,
            self.base_policy, opened.enter_context(progress_bar("Projecting")), self.scorer, self.only_run, rollouts,
        )  # fmt: skip
        # A query that is left half read, by Ctrl-C or a closed pipe, would go on looking for its next rows.
        opened.callback(views.db.interrupt)
        return views


def with_lens(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the lens's options, gathered into its `lens` parameter."""
    added = [
        inspect.Parameter(f.name, inspect.Parameter.KEYWORD_ONLY, default=f.default, annotation=f.type)
        for f in fields(LensOptions)
    ]
    signature = inspect.signature(command)
    parameters = [*(p for p in signature.parameters.values() if p.name != "lens"), *added]

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        command(lens=LensOptions(**{p.name: given.pop(p.name) for p in added}), **given)

    wrapped.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapped
