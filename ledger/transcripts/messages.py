"""Any client's chat messages, dicts or objects, as the ledger's `Message`."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from ledger.events import Blob, Message
from ledger.events.encoding import canonical_json

_KNOWN = {"role", "content", "tool_calls", "tool_call_id", "reasoning_content", "reasoning"}


def _fields(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    # Not model_dump, which cannot write a lone surrogate.
    if hasattr(value, "model_fields_set"):
        return {
            name: item for name, item in {**value.__dict__, **(value.model_extra or {})}.items() if item is not None
        }
    return str(value)


def as_messages(value: Any, role: str = "user") -> list[Any]:
    """A prompt or completion, which may be a bare string, as a list."""
    if isinstance(value, str):
        return [{"role": role, "content": value}] if value else []
    return [value] if isinstance(value, Mapping) else list(value or ())


def text_of(content: Any) -> str:
    """The text in a message's content, which is a string or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = [_fields(part) for part in (content if isinstance(content, list | tuple) else [content])]
    return "".join(part if isinstance(part, str) else str(part.get("text") or "") for part in parts)


def to_message(raw: Any) -> Message:
    fields = _fields(raw)
    if isinstance(fields, str):
        fields = {"content": fields}
    content = fields.get("content")
    has_other_parts = isinstance(content, Mapping) or (
        isinstance(content, list)
        and any(isinstance(part, Mapping) and part.get("type") != "text" for part in map(_fields, content))
    )
    calls = [_tool_call(call) for call in fields.get("tool_calls") or ()]
    reasoning, call_id = fields.get("reasoning_content") or fields.get("reasoning"), fields.get("tool_call_id")
    extra = {name: value for name, value in fields.items() if name not in _KNOWN and value not in (None, "", [])}
    return Message(
        role=str(fields.get("role") or "user"),
        # Beside tool calls, verifiers saves no content as an empty string.
        content=None if content is None or (calls and content == "") else Blob.of(text_of(content)),
        reasoning=Blob.of(text_of(reasoning)) if reasoning else None,
        tool_calls=Blob.of(canonical_json(calls, _fields)) if calls else None,
        tool_call_id=None if call_id is None else str(call_id),
        parts=Blob.of(canonical_json(content, _fields)) if has_other_parts else None,
        extra=Blob.of(canonical_json(extra, _fields)) if extra else None,
    )


def from_message(message: Message, texts: Mapping[str, str]) -> dict[str, Any]:
    """As OpenAI's chat API has it."""

    def parsed(blob: Blob | None) -> Any:
        # A blob that was redacted is no longer JSON.
        with contextlib.suppress(ValueError):
            return blob and json.loads(texts[blob.hash])
        return None

    calls = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["arguments"]}}
        for call in parsed(message.tool_calls) or ()
    ]
    more = {
        **(parsed(message.extra) or {}),
        "reasoning_content": message.reasoning and texts[message.reasoning.hash],
        "tool_calls": calls or None,
        "tool_call_id": message.tool_call_id,
    }
    content = parsed(message.parts) or (message.content and texts[message.content.hash])
    return {"role": message.role, "content": content, **{name: v for name, v in more.items() if v is not None}}


def _tool_call(raw: Any) -> dict[str, Any]:
    call = _fields(raw)
    with contextlib.suppress(ValueError):
        call = json.loads(call) if isinstance(call, str) else call
    if not isinstance(call, Mapping):
        # Some releases saved a call's repr.
        return {"id": None, "name": None, "arguments": raw}
    function = _fields(call.get("function") or call)
    if isinstance(function, str):
        function = {**call, "name": function}
    return {"id": call.get("id"), "name": function.get("name"), "arguments": function.get("arguments")}
