"""`ledger verify`, `seal`, `void`, `redact`, `copy` and `migrate`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from ledger.cli.options import Format, Location, open_store
from ledger.cli.output import print_object
from ledger.cli.terminal import progress_bar, tell
from ledger.errors import LedgerError
from ledger.lenses import find_run

Reason = Annotated[str, Option(metavar="TEXT", help="Why. It is kept in the ledger.")]


def verify(
    seal: Annotated[str | None, Option(metavar="VALUE", help="What `ledger seal` once printed.")] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Check every event, blob and guard, and name the first damaged position. Exits 1 on damage.

    Only a seal can show that the end was cut off, or that the whole chain was rewritten.
    """
    from ledger.store import verify as checking

    with progress_bar("Verifying") as progress:
        found = checking.verify(open_store(ledger, look=False), seal, None, progress)
    print_object(asdict(found), format)
    if not found.ok:
        where = f" at position {found.position}" if found.position else ""
        raise LedgerError(f"The ledger is damaged{where}: {found.problem}.")


def seal(ledger: Location = None, format: Format = "table") -> None:
    """Print the last position and its hash. Keep that elsewhere, for `ledger verify --seal`."""
    from ledger.store.verify import seal_at

    store = open_store(ledger)
    store.require()
    value = seal_at(store, store.head())
    if format == "table":
        print(value)
    else:
        print_object({"seal": value}, format)


def void(
    run: Annotated[str, Argument(help="The run, by id or name.")],
    reason: Reason = "not given",
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Take a run out of every aggregate, for good. Its events stay."""
    from ledger.events import RunVoided
    from ledger.transcripts.secrets import scrub_text

    store = open_store(ledger)
    store.require()
    (stored,) = store.append([RunVoided(run_id=find_run(store, run), reason=scrub_text(reason))], keep_first=True)
    print_object({**dict(stored.event), "position": stored.position}, format)


def redact(
    blob: Annotated[str, Argument(help="The text's hash, from the view `texts`.")],
    reason: Reason = "not given",
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Erase one text that holds a leaked secret, for good, and record that it was erased."""
    from ledger.store import redaction
    from ledger.transcripts.secrets import scrub_text

    if within := redaction.redact(open_store(ledger), blob, scrub_text(reason)):
        tell(f"warning: {within} other texts, such as its code, were part of this one and stay. Search `texts` again.")
    print_object({"redacted": blob}, format)


def copy(
    source: Annotated[str, Argument(help="A SQLite file or PostgreSQL URL. It may be in use.")],
    destination: Annotated[str, Argument(help="An empty place, or an earlier copy.")],
    format: Format = "table",
) -> None:
    """Copy a ledger with the same positions and hashes. Copying again adds only what is new."""
    from ledger.store import copying

    with progress_bar("Copying") as progress:
        print_object(asdict(copying.copy(open_store(source), open_store(destination), progress)), format)


def migrate(ledger: Location = None, format: Format = "table") -> None:
    """Bring a ledger's schema up to date, or create an empty ledger."""
    store = open_store(ledger, look=False)
    before, after = store.migrate()
    print_object({"ledger": store.database.name, "schema_before": before, "schema": after}, format)


COMMANDS = (verify, seal, void, redact, copy, migrate)
