"""What a model judge answered."""

from typing import ClassVar

from ledger.events.record import Blob, Event, Hash, Id, stem
from ledger.events.verdicts import Identity, Quote


class JudgeAnswered(Event):
    """One call to a judge, about a transcript or one piece of it. With no `score`, its reply could not be parsed."""

    type: ClassVar[str] = "judge_answered"
    erasable = ("explanation", "quotes.text")
    call_id: Id
    subject: Hash
    detector: Identity
    # Of the whole request. An answer is reused for the same one, as under another threshold.
    request: Hash
    question: Blob
    score: float | None = None
    explanation: str | None = None
    quotes: tuple[Quote, ...] = ()
    # How many more it gave, which are not in the transcript.
    dropped_quotes: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    def key(self) -> tuple[object, ...]:
        return (self.call_id,)

    def lookup(self) -> str | None:
        return stem(self.subject)
