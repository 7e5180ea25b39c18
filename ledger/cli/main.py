"""Finds the command, runs it, and turns what goes wrong into one message and an exit status."""

import atexit
import copy
import gc
import io
import logging
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from ledger.cli import (
    audit,
    compare,
    diff,
    discover,
    estimate,
    evaluate,
    export,
    imports,
    label,
    onset,
    options,
    policy,
    probe,
    query,
    rates,
    replay,
    report,
    search,
    show,
    triage,
    upkeep,
    view,
)
from ledger.cli.terminal import Warnings, tell
from ledger.errors import InputError, LedgerError
from ledger.installed import missing_package, without_pandas

_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}


class _Commands(TyperGroup):
    """Commands that need an environment join through the `ledger.commands` entry point, when they are asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        from ledger.extending import offered

        return sorted({*self.commands, *offered("ledger.commands").names})

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            from ledger.extending import offered

            for entry in offered("ledger.commands").select(name=cmd_name):
                holder = typer.Typer(**_PLAIN)
                holder.command(cmd_name)(entry.load())
                return typer.main.get_command(holder)
        return self.commands.get(cmd_name)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    help="Find what an RL or evaluation run is teaching, and which of its rewards were wrong.",
    **_PLAIN,
)
app.command("eval", context_settings=evaluate.PASSES_THROUGH)(evaluate.evaluate)
app.command(epilog=query.VIEWS)(query.sql)
app.command("import")(imports.import_runs)
for command in (
    audit.audit, discover.discover,
    replay.replay, query.runs, show.show, diff.diff, label.label, onset.onset, export.export, report.report,
    search.search, triage.triage, compare.compare, estimate.sample, estimate.estimate, view.view,
    policy.policy, probe.probe, rates.rates, *upkeep.COMMANDS,
):  # fmt: skip
    app.command()(command)


@app.callback()
def _always_a_group() -> None:
    pass


def _app_for(words: list[str]) -> typer.Typer:
    """With only the command that is asked for, since typer builds every command that it has before it runs one."""
    asked = [
        each for each in app.registered_commands if [each.name or getattr(each.callback, "__name__", "")] == words[:1]
    ]
    narrowed = copy.copy(app)
    narrowed.registered_commands = asked or app.registered_commands
    return narrowed


def main(arguments: list[str] | None = None) -> None:
    asked = _app_for(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        # Looking for cycles among the modules, as they load and again at exit, is a sixth of a short command's time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        if all(hasattr(each.callback, "queries") for each in asked.registered_commands):
            with without_pandas():
                import pyarrow

                pyarrow.scalar(0)
    log, handler = logging.getLogger("ledger"), Warnings()
    log.addHandler(handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a character gets its escape.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with options.opened:
            asked(arguments, prog_name="ledger")
    except LedgerError as error:
        tell(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except ModuleNotFoundError as error:
        if not (missing := missing_package(error)):
            raise
        tell(f"error: {missing}")
        sys.exit(1)
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        log.removeHandler(handler)
