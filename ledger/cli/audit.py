"""`ledger audit`."""

import shlex
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from ledger.audit.records import count
from ledger.cli.options import Format, Location, open_ledger, queries
from ledger.cli.output import print_object, print_records
from ledger.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from ledger.jobs.audit import Audit

_WIDEST, _LABEL = 120, 10


@queries
def audit(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", help="Saved runs, or folders that hold them. Default: the runs in the ledger."),
    ] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Start here: find what saved runs teach, and what looks wrong.

    It imports them, scans them with the detectors that ship, checks their rewards and looks for patterns.

    It needs no model, and does only the new work when it is run again. CSV has every finding, and JSON what is behind
    them.
    """
    opened = open_ledger(ledger)
    found = opened.audit(*paths or (), stages=progress_bar)
    if format == "json":
        print_object(found, format)
    elif format == "csv":
        print_records(found.headlines, format)
    else:
        # A database's URL is named without its password.
        print_audit(found, f" --ledger {shlex.quote(opened.name if '://' in ledger else ledger)}" if ledger else "")


def print_audit(found: "Audit", flags: str) -> None:
    """`flags` follow each command."""
    from ledger.audit.findings import FEW

    _paragraph("Read", _read(found))
    stopped = [f"{each.detector.label} stopped early: {each.stopped}" for each in found.scans if each.stopped]
    by = f"With {' and '.join(found.detectors)}: " if found.detectors else ""
    _paragraph("Detectors", " ".join([f"{by}{found.examined}", *stopped]))
    _paragraph("Patterns", found.searched)
    names = {run.run_id: run.name or run.env for run in found.runs}
    say()
    for place, headline in enumerate(found.headlines[:FEW], 1):
        run = f" ({names[headline.run_id]})" if len(names) > 1 and headline.kind in ("pattern", "part") else ""
        _paragraph(f"{place}.", f"{headline.title}{run}.", 3, "bold")
        _paragraph("", headline.detail, 3)
        say(f"   $ {headline.command}{flags}", "cyan")
    if not found.headlines:
        say("No findings. That clears nothing but what was examined, as said above.", "bold")
    elif (more := len(found.headlines) - FEW) > 0:
        say(f"There {'is' if more == 1 else 'are'} {count(more, 'more finding')}: add --format csv for all.")
    say(f"\nTo read and label the rollouts in a browser: ledger view{flags}")


def _paragraph(label: str, text: str, indent: int = _LABEL, style: str | None = None) -> None:
    width = min(shutil.get_terminal_size((_WIDEST, 24)).columns, _WIDEST)
    indents = {"initial_indent": label.ljust(indent), "subsequent_indent": " " * indent}
    say(textwrap.fill(text, max(width, 40), break_long_words=False, break_on_hyphens=False, **indents), style)  # type: ignore[arg-type]


def _read(found: "Audit") -> str:
    rollouts, runs = sum(run.rollouts for run in found.runs), found.runs
    which = f"`{runs[0].name or runs[0].env}` (run {runs[0].run_id})" if len(runs) == 1 else count(len(runs), "run")
    new = f", {sum(each.new_rollouts for each in found.imports):,} of them new" if found.imports else ""
    said = [f"{count(rollouts, 'rollout')} of {which}{new}."]
    if unknown := sum(run.unknown for run in runs):
        said.append(f"The reward of {unknown:,} is unknown: the view unknown_rewards says why.")
    if rejected := sum(each.rejected for each in found.imports):
        said.append(f"{count(rejected, 'line')} could not be read: see the view rejected_lines.")
    return " ".join(said)
