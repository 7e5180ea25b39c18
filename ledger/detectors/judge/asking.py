"""A judge as a detector. Each answer is in the ledger before its thread asks again, so none is paid for twice."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ledger.detectors.judge import prompts
from ledger.detectors.judge.answers import Answer, read_answer
from ledger.detectors.judge.settings import Settings
from ledger.detectors.judge.spending import Budget, Spend
from ledger.detectors.scanner import CONCURRENCY
from ledger.detectors.scans import NoVerdict, as_they_end
from ledger.events import Blob, Identity, JudgeAnswered, Match, VerdictRecorded
from ledger.events.record import new_id, stem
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
        self._at_once = concurrency or CONCURRENCY
        self._endpoint = Endpoint(settings, self.budget)
        self._threads = ThreadPoolExecutor(self._at_once, "judge")

    def submit(self, subject: str, content: Any) -> Future[VerdictRecorded]:
        return self._threads.submit(self._verdict, subject, content)

    def scans(self, subjects: Iterable[tuple[str, Any]]) -> Iterator[VerdictRecorded | NoVerdict]:
        return as_they_end((self.submit(*each) for each in subjects), 2 * self._at_once)

    def close(self) -> None:
        """Calls under way are paid for, so it waits for them."""
        self._endpoint.stop()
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

        settings, smaller = self._settings, prompts.halves(piece) or []
        chat = prompts.chat_for(settings, piece, whole=whole)
        digest = settings.digest_of(chat)
        calls = [call for call in earlier if call.request == digest]

        def record(spend: Spend, answer: Answer | None = None) -> None:
            call = JudgeAnswered(
                call_id=new_id(),
                subject=subject,
                detector=self.identity,
                request=digest,
                question=Blob.of(settings.question),
                input_tokens=spend.input_tokens,
                output_tokens=spend.output_tokens,
                cost=spend.cost,
                **(vars(answer) if answer else {}),
            )
            self._store.append([call])
            calls.append(call)

        def in_parts() -> list[JudgeAnswered]:
            return calls + [call for part in smaller for call in self._calls(subject, part, False, earlier)]

        if any(call.score is not None for call in calls):
            return calls
        if calls and smaller:
            # It was paid for once, and then had to be split.
            first = settings.digest_of(prompts.chat_for(settings, smaller[0], whole=False))
            if any(call.request == first for call in earlier):
                return in_parts()
        for _ in range(_TRIES):
            try:
                reply = self._endpoint.ask(chat, record)
            except TooLong:
                if not smaller:
                    raise
                return in_parts()
            record(reply.spend, answer := read_answer(reply.text, piece))
            if answer:
                return calls
        raise NoVerdict("The judge's reply was not one JSON object with a score from 0 to 1 and an explanation.")


def estimate(store: Store, settings: Settings, transcripts: Iterable[tuple[str, Any]]) -> Spend:
    """Of the calls that these would take, were each answered the first time."""
    room, calls, size = prompts.room_of(settings), 0, 0
    for subject, messages in transcripts:
        answered = {call.request for call in _calls_about(store, subject) if call.score is not None}
        pieces = prompts.split(prompts.passages_of(messages, reasoning=settings.reasoning), room)
        for chat in (prompts.chat_for(settings, piece, whole=len(pieces) == 1) for piece in pieces):
            if settings.digest_of(chat) not in answered:
                calls, size = calls + 1, size + prompts.bytes_in(chat)
    read, written = round(size / _BYTES_PER_TOKEN), calls * min(_ANSWER_TOKENS, settings.output_tokens)
    return Spend(calls, read, written, settings.prices.of(read, written) if settings.prices else None, None)


def _calls_about(store: Store, subject: str) -> list[JudgeAnswered]:
    found = (stored.event for stored in store.where("lookup", [stem(subject)]) if stored.type == JudgeAnswered.type)
    return [call for call in found if isinstance(call, JudgeAnswered) and call.subject == subject]
