"""Keeps credentials out of recorded arguments and error messages."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

REDACTED = "[redacted]"

# `max_tokens`, `eos_token` and `api_key_var` name no secret.
_NAME = (
    r"(?:api[_-]?key|(?:access|secret|private|subscription)[_-]?key|secret|passw(?:or)?d|passphrase|credentials?"
    r"|authorization|auth|cookie|(?<!function_)signature|(?<![bep][oa][sd]_)token)"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME}s?(?<!tokens)|(?-i:_KEY))$", re.IGNORECASE)
_IN_TEXT = (
    re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,500}(?=@)"),
    re.compile(r"(://)[^/\s:@]{20,500}(?=@)"),
    re.compile(r"(\b(?:Bearer|Authorization: Basic) )[\w.~+/=-]{8,}"),
    re.compile(rf"((?:{_NAME}|[?&](?:key|sig))=['\"]?)[^&\s'\",]+", re.IGNORECASE),
    re.compile(rf"({_NAME}\\?['\"]: ?\\?['\"])[^'\"\\]+", re.IGNORECASE),
    re.compile(rf"((?:--[\w-]{{0,30}}{_NAME}|\bx-[\w-]{{0,30}}{_NAME}:) )[^\s'\"]+", re.IGNORECASE),
    re.compile(r"()\b(?:sk-|hf_|ghp_|pit_)[\w-]{16,}"),
)
_SHORTEST = 8
# Met under a secret's name, and so removed from any later text: providers quote a bad key back.
_known: set[str] = set()


def remember(secret: object) -> None:
    if isinstance(secret, str) and len(secret) >= _SHORTEST:
        _known.add(secret)


def scrub_text(text: str) -> str:
    """Without anything that looks like a credential, or that is one in this process's environment."""
    _remember_environment()
    return _scrub_text(text)


def scrub(value: Any) -> Any:
    """Arguments as plain JSON, without their secrets. An object is named by its type: its repr could hold one."""
    _remember_environment()
    return _scrub(value, settings=True)


def scrub_data(value: Any) -> Any:
    """The same for an example's own data, where a field named `token` is seldom a secret outside that example."""
    return _scrub(value, settings=False)


def _remember_environment() -> None:
    for name in os.environ:
        if _is_secret(name):
            remember(os.environ.get(name))


def _scrub_text(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    for pattern in _IN_TEXT:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def _scrub(value: Any, settings: bool, depth: int = 0) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        # Data may be code, in which `token=x` is no credential.
        return _scrub_text(text) if settings or ("://" in text and "\n" not in text) else text
    if isinstance(value, Mapping) and depth < 50:
        return {str(key): _field(str(key), item, settings, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < 50:
        return [_scrub(item, settings, depth + 1) for item in value]
    return f"<{type(value).__name__}>"


def _field(name: str, value: Any, settings: bool, depth: int) -> Any:
    if settings and name.endswith("api_key_var") and isinstance(value, str):
        remember(os.environ.get(value))
    if name.lower().endswith("headers") and isinstance(value, Mapping):
        # Any header may carry a key, whatever it is called.
        for header, text in value.items():
            if settings and not re.match("accept|content|user-agent", str(header), re.IGNORECASE):
                remember(text)
        return dict.fromkeys(map(str, value), REDACTED)
    if value is None or isinstance(value, bool) or not _is_secret(name):
        return _scrub(value, settings, depth)
    if settings:
        remember(value)
    return REDACTED


@lru_cache(4096)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))
