"""Choosing where puzzles are simulated."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.errors import LedgerError
from ledger.recording.arguments import runner_name
from ledger.transcripts.secrets import scrub_text
from modal_runner.protocol import RunnerError
from modal_runner.puzzles.sessions import SessionLost, Sessions


def make_sessions(name: str | None, timeout_minutes: float) -> Sessions:
    chosen = runner_name(name)
    if chosen == "modal":
        from modal_runner.modal_access import has_token
        from modal_runner.puzzles.remote import ModalSessions

        if has_token():
            return ModalSessions(min(max(round(60 * timeout_minutes), 10), 86_400))
        # Not through logging, which vf-eval silences while it loads an environment.
        print(
            "There is no Modal token, so puzzles run in the local sandbox. The answers are the same.", file=sys.stderr
        )

    from modal_runner.puzzles.local import LocalSessions

    if sys.platform != "linux":
        raise LedgerError("The local sandbox needs Linux. Run `modal token new` to use Modal.")
    return LocalSessions(unsandboxed=chosen == "local-unsandboxed")


@contextmanager
def runner_errors() -> Iterator[None]:
    """A runner's errors are printed, and may quote a token."""
    try:
        yield
    except RunnerError as error:
        raise LedgerError(scrub_text(str(error))) from None
    except SessionLost as error:
        raise SessionLost(scrub_text(str(error))) from None


def preflight(sessions: Sessions) -> None:
    try:
        with runner_errors():
            sessions.preflight()
    except SessionLost as error:
        raise LedgerError(str(error)) from None
