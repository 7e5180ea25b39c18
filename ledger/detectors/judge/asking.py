"""A judge as a detector. Each answer is in the ledger before its thread asks again, so none is paid for twice."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ledger.detectors.judge import prompts
from ledger.detectors.judge.answers import read_answer
from ledger.detectors.judge.settings import Settings
from ledger.detectors.judge.spending import Budget, Spend
from ledger.detectors.scanner import CONCURRENCY
from ledger.detectors.scans import NoVerdict, as_they_end
from ledger.events import Blob, Identity, JudgeAnswered, Match, VerdictRecorded
from ledger.events.encoding import canonical_json
from ledger.events.record import new_id, sha256, stem
from ledger.store import Store

RULE = "JUDGED"
_TRIES = 3
# For estimates: typical of English with some code, and of an answer with no reasoning before it.
_BYTES_PER_TOKEN, _ANSWER_TOKENS = 3.5, 200


class Judge:
    def __init__(
        self,
        store: Store,
        identity: Identity,
        settings: Settings,
        *,
        concurrency: int | None = None,
        budget: Budget | None = None,
    ) -> None:
        # The client takes a second to import, which an estimate does not need.
        from ledger.detectors.judge.endpoint import Endpoint

        self.identity, self.budget = identity, budget or Budget(settings.prices)
        self._store, self._settings, self._room = store, settings, prompts.room_of(settings)
        self._at_once, self._closing = concurrency or CONCURRENCY, threading.Event()
        self._endpoint = Endpoint(settings, self.budget, self._closing)
        self._threads = ThreadPoolExecutor(self._at_once, "judge")

    def submit(self, subject: str, content: Any) -> Future[VerdictRecorded]:
        return self._threads.submit(self._verdict, subject, content)

    def scans(self, subjects: Iterable[tuple[str, Any]]) -> Iterator[VerdictRecorded | NoVerdict]:
        return as_they_end(self.submit, subjects, 2 * self._at_once)

    def close(self) -> None:
        """Calls under way are paid for, so it waits for them."""
        self._closing.set()
        self._threads.shutdown(cancel_futures=True)
        self._endpoint.close()

    def _verdict(self, subject: str, messages: Sequence[dict[str, Any]]) -> VerdictRecorded:
        settings, earlier = self._settings, _calls_about(self._store, subject)
        pieces = prompts.split(prompts.passages_of(messages, reasoning=settings.reasoning), self._room)
        calls = [call for piece in pieces for call in self._calls(subject, piece, len(pieces) == 1, earlier)]
        # What one piece shows, the transcript shows.
        answers = sorted((call for call in calls if call.score is not None), key=lambda call: -(call.score or 0))
        top, quotes = answers[0], tuple(dict.fromkeys(quote for answer in answers for quote in answer.quotes))
        spent = sum((Spend(1, call.input_tokens, call.output_tokens, call.cost) for call in calls), Spend())
        flagged = (top.score or 0) >= settings.threshold
        cited: dict[str, Any] = {"evidence": top.quotes[0].text, "seq": top.quotes[0].seq} if top.quotes else {}
        return VerdictRecorded(
            subject=subject,
            detector=self.identity,
            action="clean" if not flagged else "blocked" if settings.blocks else "suspicious",
            matches=(Match(rule=RULE, score=top.score, explanation=top.explanation, **cited),) if flagged else (),
            score=top.score,
            explanation=top.explanation,
            quotes=quotes,
            input_tokens=spent.input_tokens,
            output_tokens=spent.output_tokens,
            cost=spent.cost,
        )

    def _calls(
        self, subject: str, piece: Sequence[prompts.Passage], whole: bool, earlier: Sequence[JudgeAnswered]
    ) -> list[JudgeAnswered]:
        """All that were made for this piece, up to the one that answered it."""
        from ledger.detectors.judge.endpoint import TooLong

        request = prompts.request_for(self._settings, piece, whole=whole)
        digest = _digest(request)
        calls = [call for call in earlier if call.request == digest]
        if any(call.score is not None for call in calls):
            return calls
        for _ in range(_TRIES):
            try:
                reply, spend = self._endpoint.ask(request)
            except TooLong:
                if (smaller := prompts.halves(piece)) is None:
                    raise
                return [call for part in smaller for call in self._calls(subject, part, False, earlier)]
            answer = read_answer(reply, piece)
            call = JudgeAnswered(
                call_id=new_id(),
                subject=subject,
                detector=self.identity,
                request=digest,
                question=Blob.of(self._settings.question),
                input_tokens=spend.input_tokens,
                output_tokens=spend.output_tokens,
                cost=spend.cost,
                **(vars(answer) if answer else {}),
            )
            self._store.append([call])
            calls.append(call)
            if answer:
                return calls
        if (spend.output_tokens or 0) >= self._settings.output_tokens:
            raise NoVerdict(f"The judge used all {spend.output_tokens} of max_output_tokens and gave no answer.")
        raise NoVerdict("The judge's reply was not one JSON object with a score from 0 to 1 and an explanation.")


def estimate(store: Store, settings: Settings, transcripts: Iterable[tuple[str, Any]]) -> Spend:
    """Of the calls that these would take, were each answered the first time."""
    room, calls, size = prompts.room_of(settings), 0, 0
    for subject, messages in transcripts:
        answered = {call.request for call in _calls_about(store, subject) if call.score is not None}
        pieces = prompts.split(prompts.passages_of(messages, reasoning=settings.reasoning), room)
        for request in (prompts.request_for(settings, piece, whole=len(pieces) == 1) for piece in pieces):
            if _digest(request) not in answered:
                calls, size = calls + 1, size + prompts.bytes_in(request)
    read, written = round(size / _BYTES_PER_TOKEN), calls * min(_ANSWER_TOKENS, settings.output_tokens)
    return Spend(calls, read, written, settings.prices.of(read, written) if settings.prices else None)


def _digest(request: dict[str, Any]) -> str:
    return sha256(canonical_json(request))


def _calls_about(store: Store, subject: str) -> list[JudgeAnswered]:
    found = (stored.event for stored in store.where("lookup", [stem(subject)]) if stored.type == JudgeAnswered.type)
    return [call for call in found if isinstance(call, JudgeAnswered) and call.subject == subject]
