"""`ledger eval`."""

import importlib
import sys
from typing import Annotated

from typer import Argument

from ledger import installed
from ledger.api import Ledger, record
from ledger.cli.options import Location, open_store
from ledger.errors import LedgerError

PASSES_THROUGH = {"ignore_unknown_options": True}


def evaluate(
    arguments: Annotated[list[str], Argument(metavar="VF_EVAL_ARGUMENTS...", help="As vf-eval takes them.")],
    ledger: Location = None,
) -> None:
    """Run vf-eval on any environment, and record it.

    These flags work on either API of verifiers: -m MODEL, -b URL, -k KEY_VARIABLE, -n EXAMPLES, -r ROLLOUTS,
    -a ARGUMENTS_AS_JSON, -t MAX_TOKENS, -T TEMPERATURE, and -d for plain output. Without -b, verifiers calls a hosted
    model. Results are not uploaded unless you ask, as with v1's --push.

    Where verifiers has both APIs, v1 is used for v1's flags, or for an environment with no load_environment.
    """
    from ledger.recording import evaluate as running
    from ledger.transcripts.secrets import scrub_text

    # Before a ledger is made for nothing.
    importlib.import_module("verifiers")
    store = open_store(ledger)
    opened = Ledger(store) if ledger else None
    try:
        running.evaluate(arguments, store, lambda env: record(env, opened))
    except LedgerError:
        raise
    except Exception as error:
        import traceback

        if missing := installed.missing_package(error):
            raise missing from None

        # The environment's author needs the traceback, and nobody needs the keys in it.
        print(scrub_text(traceback.format_exc()), file=sys.stderr)
        raise LedgerError(scrub_text(f"The evaluation stopped: {type(error).__name__}: {error}")) from None
