"""Text and numbers for people to read. What a model wrote cannot move the cursor, set colours or reorder a line."""

import re

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def inert(text: str) -> str:
    """With control characters written out as escapes."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def number(value: float | None) -> str:
    if value is None:
        return "NULL"
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
