"""`ledger eval`."""

import sys
from typing import Annotated

from typer import Argument

from ledger.api import Ledger, record
from ledger.cli.options import Location, open_store
from ledger.errors import LedgerError

PASSES_THROUGH = {"ignore_unknown_options": True}


def evaluate(
    arguments: Annotated[list[str], Argument(metavar="VF_EVAL_ARGUMENTS...", help="As vf-eval takes them.")],
    ledger: Location = None,
) -> None:
    """Run vf-eval on any environment, and record it.

    Where verifiers has both APIs, v1 is used for v1's flags, or for an environment with no load_environment.
    """
    from ledger.recording import evaluate as running
    from ledger.transcripts.secrets import scrub_text

    store = open_store(ledger)
    opened = Ledger(store) if ledger else None
    try:
        running.evaluate(arguments, store, lambda env: record(env, opened))
    except LedgerError:
        raise
    except Exception as error:
        import traceback

        # The environment's author needs the traceback, and nobody needs the keys in it.
        print(scrub_text(traceback.format_exc()), file=sys.stderr)
        raise LedgerError(scrub_text(f"The evaluation stopped: {type(error).__name__}: {error}")) from None
