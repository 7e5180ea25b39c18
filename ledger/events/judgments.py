"""What a model judge answered."""

from typing import ClassVar

from ledger.events.record import Event, Hash


class JudgeAnswered(Event):
    """One call to a judge, about a transcript or one piece of it."""

    type: ClassVar[str] = "judge_answered"
    subject: Hash

    def key(self) -> tuple[object, ...]:
        return (self.subject,)
