"""One request to an OpenAI-compatible endpoint, tried again through an outage and held to the budget."""

import os
import random
import re
import threading
from typing import Any

import openai

from ledger.detectors.judge.prompts import bytes_in
from ledger.detectors.judge.settings import Settings
from ledger.detectors.judge.spending import Budget, Spend
from ledger.detectors.scans import NoVerdict
from ledger.errors import InputError

# The client's own retries are off, since the budget must hear of each try.
_PAUSES_S = (0.5, 1.0, 2.0, 4.0)
_LONGEST_PAUSE_S = 60.0
# For the chat template. Beyond that, no token is shorter than a byte.
_TEMPLATE_TOKENS = 100
_TOO_LONG = re.compile(r"context.(length|size|window)|maximum model length|too long|too many tokens", re.IGNORECASE)


class TooLong(NoVerdict):
    """The endpoint's context is smaller than the request."""


class Endpoint:
    def __init__(self, settings: Settings, budget: Budget, closing: threading.Event) -> None:
        self._settings, self._budget, self._closing = settings, budget, closing
        # Never left to the client, which would send $OPENAI_API_KEY to whatever address the file names.
        self._key = os.environ.get(settings.api_key_var, "").strip() if settings.api_key_var else "no-key"
        if not self._key:
            raise InputError("The variable that the judge's api_key_var names is not set.")
        self._client = openai.OpenAI(
            base_url=settings.base_url, api_key=self._key, max_retries=0, timeout=settings.timeout_seconds
        )

    def ask(self, request: dict[str, Any]) -> tuple[str, Spend]:
        pauses = iter(_PAUSES_S)
        while True:
            try:
                return self._once(request)
            except (openai.APIError, ValueError) as error:
                status = getattr(error, "status_code", None)
                cause = f" ({error.__cause__})" if status is None and error.__cause__ else ""
                said = f"{type(error).__name__}: {error}{cause}"
                said = re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", "[key]", said)[:300]
                if status == 413 or (status in (400, 422) and _TOO_LONG.search(str(error))):
                    raise TooLong(said) from None
                pause = next(pauses, None)
                if pause is None or (status and status < 500 and status not in (408, 409, 429)):
                    raise NoVerdict(said) from None
                self._closing.wait(max(pause * random.uniform(0.75, 1.25), _retry_after(error)))

    def close(self) -> None:
        self._client.close()

    def _once(self, request: dict[str, Any]) -> tuple[str, Spend]:
        prices = self._settings.prices
        with self._budget.reserved(bytes_in(request) + _TEMPLATE_TOKENS, self._settings.output_tokens) as bill:
            if self._closing.is_set():
                raise NoVerdict("The scan was stopped.")
            try:
                body = self._client.post("/chat/completions", body=request, cast_to=object)
            except openai.APIError as error:
                # A refusal is free, and so is a connection never made. One that broke may still have been billed.
                if isinstance(error, openai.APIStatusError) or type(error.__cause__).__name__.startswith("Connect"):
                    bill.cost = 0.0
                raise
            read, written = (_at(body, int, "usage", name) for name in ("prompt_tokens", "completion_tokens"))
            if prices and read is not None and written is not None:
                bill.cost = prices.of(read, written)
        if _at(body, list, "choices") is None:
            raise ValueError(f"the endpoint's answer is not a chat completion: {body!s:.200}")
        spend = Spend(1, read, written, bill.cost)
        self._budget.add(spend)
        return _at(body, str, "choices", 0, "message", "content") or "", spend


def _at(body: Any, kind: type, *path: str | int) -> Any:
    try:
        for step in path:
            body = body[step]
    except (LookupError, TypeError):
        return None
    return body if type(body) is kind else None


def _retry_after(error: Exception) -> float:
    given = error.response.headers.get("retry-after", "") if isinstance(error, openai.APIStatusError) else ""
    return min(float(given), _LONGEST_PAUSE_S) if re.fullmatch(r"\d+(\.\d+)?", given) else 0
