"""What a detector is given: stored code, or a stored transcript."""

import json
from collections.abc import Sequence
from typing import Any

from ledger.events import Message
from ledger.events.record import to_text
from ledger.store import Store


def transcript_content(store: Store, messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Plain dicts, each with all five keys. `content` is always a string, and `tool_calls` a list."""
    blobs = [blob for m in messages for blob in (m.content, m.reasoning, m.tool_calls) if blob]
    # A live message brings its own text, of which the ledger's copy may have been redacted.
    texts = {blob.hash: to_text(blob.data) for blob in blobs if blob.data is not None}
    texts |= store.texts({blob.hash for blob in blobs} - texts.keys())
    return [
        {
            "role": message.role,
            "content": texts[message.content.hash] if message.content else "",
            "reasoning": texts[message.reasoning.hash] if message.reasoning else None,
            "tool_calls": json.loads(texts[message.tool_calls.hash]) if message.tool_calls else [],
            "tool_call_id": message.tool_call_id,
        }
        for message in messages
    ]
