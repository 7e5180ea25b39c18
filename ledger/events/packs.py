"""The blob that holds a finished transcript after its first turn.

It is one line of JSON, and then the texts with nothing between them, a field at a time. The line gives each turn's
length and usage, each message's role and call id, and each text's size in bytes.

The line's keys are `turns`, `usage`, `role`, `tool_call_id`, and then `content`, `reasoning`, `tool_calls`, `parts` and
`extra`, whose sizes may be `null`. An import packs the turns after the first if they hold four messages or more. A live
run stores each turn as it happens. To redact one text, the turns are stored singly and the pack is erased.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple, Self

from ledger.events.encoding import canonical_json
from ledger.events.record import Blob
from ledger.events.runs import Message, TurnRecorded, TurnsPacked, Usage, message_digest, transcript_hash_of

TEXT_FIELDS = ("content", "reasoning", "tool_calls", "parts", "extra")
# Fewer messages than this cost less as events.
FEWEST = 4


class Said(NamedTuple):
    """A `Message` with its texts in place of their blobs. It costs a tenth as much to make."""

    role: str
    tool_call_id: str | None
    content: bytes | None
    reasoning: bytes | None
    tool_calls: bytes | None
    parts: bytes | None
    extra: bytes | None

    @classmethod
    def of(cls, message: Message) -> Self:
        return cls(
            message.role, message.tool_call_id, *(b.data if b else None for b in (*message.blobs, message.extra))
        )

    def message(self) -> Message:
        named = zip(TEXT_FIELDS, self[2:], strict=True)
        blobs = {name: Blob(sha256(data).hexdigest(), data) for name, data in named if data is not None}
        return Message(role=self.role, tool_call_id=self.tool_call_id, **blobs)


@dataclass(frozen=True)
class Pack:
    # How many messages each turn has.
    turns: Sequence[int]
    usage: Sequence[Usage | None]
    messages: Sequence[Said]

    @classmethod
    def of(cls, turns: Sequence[TurnRecorded]) -> Self:
        said = [Said.of(message) for turn in turns for message in turn.messages]
        return cls([len(turn.messages) for turn in turns], [turn.usage for turn in turns], said)

    @classmethod
    def read(cls, data: bytes) -> Self:
        end = data.index(b"\n") + 1
        head, columns = json.loads(data[:end]), []
        for name in TEXT_FIELDS:
            sizes = head.get(name) or [None] * len(head["role"])
            columns.append([None if size is None else data[end : (end := end + size)] for size in sizes])
        usage = [used and Usage(**used) for used in head.get("usage") or [None] * len(head["turns"])]
        return cls(head["turns"], usage, list(map(Said, head["role"], head["tool_call_id"], *columns)))

    def blob(self) -> Blob:
        roles, call_ids, *columns = zip(*self.messages, strict=True)
        head = {"turns": self.turns, "role": roles, "tool_call_id": call_ids}
        if any(self.usage):
            head["usage"] = [used and dict(used) for used in self.usage]
        for name, column in zip(TEXT_FIELDS, columns, strict=True):
            if column.count(None) < len(column):
                head[name] = [None if text is None else len(text) for text in column]
        texts = [text for column in columns for text in column if text]
        data = b"".join([canonical_json(head).encode(), b"\n", *texts])
        return Blob(sha256(data).hexdigest(), data)

    def texts(self) -> Iterator[tuple[str, bytes]]:
        """Each with its hash."""
        return ((sha256(text).hexdigest(), text) for said in self.messages for text in said[2:] if text is not None)

    def transcript_after(self, opening: Sequence[Message]) -> str:
        """`transcript_hash` of the opening and these messages, without a `Message` for each."""
        digests = [message.digest for message in opening]
        for role, call_id, content, reasoning, calls, parts, _ in self.messages:
            digests.append(
                message_digest(
                    role,
                    call_id,
                    None if content is None else sha256(content).hexdigest(),
                    None if reasoning is None else sha256(reasoning).hexdigest(),
                    None if calls is None else sha256(calls).hexdigest(),
                    None if parts is None else sha256(parts).hexdigest(),
                )
            )
        return transcript_hash_of(digests)

    def unpacked(self, event: TurnsPacked) -> list[TurnRecorded]:
        starts = [0, *accumulate(self.turns)]
        return [
            TurnRecorded(
                run_id=event.run_id,
                rollout_id=event.rollout_id,
                turn=index + 2,
                first_seq=event.first_seq + starts[index],
                messages=tuple(said.message() for said in self.messages[starts[index] : starts[index + 1]]),
                usage=used,
            )
            for index, used in enumerate(self.usage)
        ]
