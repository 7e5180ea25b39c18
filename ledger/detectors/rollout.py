"""What a detector receives when its parameter is named `rollout`.

It has no id, run or model: a verdict is about what was said and paid, and is reused wherever that is the same.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn, Self

from ledger.detectors.written import File, command_in, files_in
from ledger.transcripts.code import code_blocks

__all__ = ["CodeBlock", "Command", "File", "Message", "Rollout", "ToolCall"]


class _ReadOnly(dict[str, Any]):
    """A dict, so that `json.dumps` and `isinstance` take it."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a rollout is read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Fields:
    """`message["role"]` works as `message.role` does, so code written for `messages` carries over."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)


@dataclass(frozen=True)
class ToolCall(_Fields):
    id: str | None
    name: str | None
    # Parsed. What was not a JSON object is under "input".
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Message(_Fields):
    # Its place in the rollout, from 0, as in the view `messages`.
    seq: int
    role: str
    content: str = ""
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None


@dataclass(frozen=True)
class CodeBlock:
    seq: int
    code: str


@dataclass(frozen=True)
class Command:
    seq: int
    text: str


@dataclass(frozen=True)
class Rollout:
    messages: tuple[Message, ...]
    answer: Any = None
    info: Mapping[str, Any] = field(default_factory=_ReadOnly)
    # As recorded, before any policy. None where the record does not say.
    reward: float | None = None
    metrics: Mapping[str, float] = field(default_factory=_ReadOnly)
    truncated: bool | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From plain data with the same names, of which only `messages` is needed. For testing a detector, too."""
        info = given.get("info")
        return cls(
            messages=tuple(_message(seq, message) for seq, message in enumerate(given["messages"])),
            answer=given.get("answer"),
            info=_ReadOnly() if info is None else _object(info, "info"),
            reward=given.get("reward"),
            metrics=_ReadOnly(given.get("metrics") or {}),
            truncated=given.get("truncated"),
        )

    @cached_property
    def code_blocks(self) -> tuple[CodeBlock, ...]:
        """The fenced blocks in the assistant's replies, outside its thoughts."""
        return tuple(
            CodeBlock(message.seq, code)
            for message in self.messages
            if message.role == "assistant"
            for code in code_blocks(message.content)
        )

    @cached_property
    def commands(self) -> tuple[Command, ...]:
        """The shell commands in its tool calls."""
        found = ((seq, command_in(call.arguments)) for seq, call in self._calls())
        return tuple(Command(seq, text) for seq, text in found if text)

    @cached_property
    def files(self) -> tuple[File, ...]:
        """Each change that a tool call asked for, in order. Whether the tool then did it is in the tool's reply."""
        return tuple(file for seq, call in self._calls() for file in files_in(seq, call.name or "", call.arguments))

    def _calls(self) -> list[tuple[int, ToolCall]]:
        return [(message.seq, call) for message in self.messages for call in message.tool_calls]


def _message(seq: int, given: Mapping[str, Any]) -> Message:
    calls = ({**call, **call.get("function", {})} for call in given.get("tool_calls") or ())
    return Message(
        seq=seq,
        role=given["role"],
        content=given.get("content") or "",
        reasoning=given.get("reasoning"),
        tool_calls=tuple(ToolCall(c.get("id"), c.get("name"), _object(c.get("arguments"), "input")) for c in calls),
        tool_call_id=given.get("tool_call_id"),
    )


def _object(value: Any, otherwise: str) -> Mapping[str, Any]:
    try:
        parsed = json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        parsed = None
    return _ReadOnly(parsed if isinstance(parsed, Mapping) else {} if value is None else {otherwise: value})
