"""Keeps credentials out of recorded arguments, error messages and tasks' data, and says what it removed."""

import logging
import os
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from ledger.transcripts.key_shapes import keys_in

log = logging.getLogger("ledger")

REDACTED = "[redacted]"

# `max_tokens`, `eos_token` and `api_key_var` name no secret.
_NAME = (
    r"(?:api[_-]?key|(?:access|secret|private|subscription)[_-]?key|secret|passw(?:or)?d|passphrase|credentials?"
    r"|authorization|auth|cookie|(?<!function_)signature|(?<![bep][oa][sd]_)token)"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME}s?(?<!tokens)|(?-i:_KEY))$", re.IGNORECASE)
_KEY_NAME = re.compile(r"(?:(?:^|[_.-])(?i:keys?)|[a-z]Keys?)$")
# Arguments such as `answer_key` name a column.
_COLUMN_NAME = re.compile(
    r"(?:^|[_.-])(?:answer|question|prompt|input|output|target|label|text|content|messages?|response|completion|solution"
    r"|reward|score|metric|info|task|problem|example|id|data|dataset|column|field|image|state|sort|group|split|cache"
    r"|primary|partition|public)[_-]?keys?$",
    re.IGNORECASE,
)
_FRESH = r"(?!\[redacted)"
_IN_URL = {
    re.compile(rf"(://[^/\s:@]{{0,200}}:){_FRESH}[^/\s]{{1,500}}(?=@)"): "password",
    re.compile(r"(://)[^/\s:@]{20,500}(?=@)"): "token",
    re.compile(rf"([?&](?:[\w-]{{0,30}}{_NAME}|key|sig)=)[\w%.~+/=-]{{16,}}", re.IGNORECASE): "key in a URL",
}
_BEARER = {re.compile(r"(\b(?:Bearer|Authorization: Basic) )[\w.~+/=-]{8,}"): "authorization"}
_PRIVATE_KEY = {re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[\s\w+/=\\]{40,})"): "private key"}
_BY_NAME = dict.fromkeys(
    (
        re.compile(rf"((?:{_NAME}|[?&](?:key|sig))=['\"]?){_FRESH}[^&\s'\",]+", re.IGNORECASE),
        re.compile(rf"({_NAME}\\?['\"]: ?\\?['\"]){_FRESH}[^'\"\\]+", re.IGNORECASE),
        re.compile(rf"((?:--[\w-]{{0,30}}{_NAME}|\bx-[\w-]{{0,30}}{_NAME}:) ){_FRESH}[^\s'\"]+", re.IGNORECASE),
        re.compile(r"((?:\b|_)key\\?['\"]?(?:=|: ?)\\?['\"]?)(?=[a-z_-]{0,200}\d)[\w-]{20,}", re.IGNORECASE),
        re.compile(r"()\b(?:sk-|hf_|ghp_|pit_)[\w-]{16,}"),
    ),
    "credential",
)
_IN_TEXT = _IN_URL | _BEARER | _PRIVATE_KEY | _BY_NAME
_SHORTEST = 8
# A password such as `postgres` is also a word, which a task may use.
_NO_WORD = re.compile(r"\S{20,}|(?=.*\d)(?=.*[A-Za-z])\S+")


class _Known:
    """Secrets met under a secret's name, and so removed from any later text: providers quote a bad key back."""

    def __init__(self) -> None:
        self.in_text: dict[str, str] = {}
        self.in_data: dict[str, str] = {}
        self.variables = -1

    def add(self, secret: object, kind: str) -> None:
        if isinstance(secret, str) and len(secret := secret.strip()) >= _SHORTEST and secret not in self.in_text:
            # Longest first, since one may hold another. Replaced whole, since other threads are reading them.
            self.in_text = dict(sorted({**self.in_text, secret: kind}.items(), key=lambda item: -len(item[0])))
            self.in_data = {text: name for text, name in self.in_text.items() if _NO_WORD.fullmatch(text)}

    def add_environment(self) -> None:
        self.variables = len(os.environ)
        for name in os.environ:
            if _names_secret(name):
                self.add(os.environ.get(name), f"${name}")


_known = _Known()


def remember(secret: object) -> None:
    _known.add(secret, "credential")


def scrub_text(text: str) -> str:
    """Without anything that looks like a credential, or that is one in this process's environment."""
    _known.add_environment()
    return _scrub_text(text)


def scrub(value: Any) -> Any:
    """Arguments as plain JSON, without their secrets. An object is named by its type: its repr could hold one."""
    _known.add_environment()
    return _scrub(value, settings=True)


def scrub_data(value: Any) -> Any:
    """The same for a task's own data, where a name such as `token` or `secret` is no reason to remove a value."""
    # This runs for every rollout, and reading the environment costs more than all the rest.
    if _known.variables != len(os.environ):
        _known.add_environment()
    return _scrub(value, settings=False)


def _scrub_text(text: str) -> str:
    return _without_matches(_without_keys(text, _known.in_text), _IN_TEXT)


def _scrub_datum(text: str) -> str:
    if len(text) < _SHORTEST:
        return text
    text = _without_keys(text, _known.in_data)
    if "PRIVATE KEY-----" in text:
        text = _without_matches(text, _PRIVATE_KEY)
    # Longer texts are code or prose, whose URLs are examples.
    if ("://" in text and "\n" not in text) or (text.startswith("Bearer ") and _NO_WORD.fullmatch(text, 7)):
        text = _without_matches(text, _IN_URL | _BEARER)
    return text


def _without_keys(text: str, known: Mapping[str, str]) -> str:
    for secret, kind in known.items():
        if secret in text:
            text = text.replace(secret, _marker(kind))
    for key, kind in keys_in(text):
        text = text.replace(key, _marker(kind))
    return text


def _without_matches(text: str, patterns: Mapping[re.Pattern[str], str]) -> str:
    for pattern, kind in patterns.items():
        if pattern.search(text):
            text = pattern.sub(rf"\1{_marker(kind)}", text)
    return text


def _marker(kind: str) -> str:
    _tell(marker := f"[redacted: {kind}]", "A secret")
    return marker


@cache
def _tell(marker: str, what: str) -> None:
    """Once for each kind."""
    log.warning("%s was removed, and reads %s.", what, marker)


def _scrub(value: Any, settings: bool, depth: int = 0) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return _scrub_text(text) if settings else _scrub_datum(text)
    if isinstance(value, dict | Mapping) and depth < 50:
        if settings:
            return {str(name): _setting(str(name), item, depth + 1) for name, item in value.items()}
        return {str(name): _scrub(item, settings, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple) and depth < 50:
        return [_scrub(item, settings, depth + 1) for item in value]
    return f"<{type(value).__name__}>"


def _setting(name: str, value: Any, depth: int) -> Any:
    if name.lower().endswith(("key_var", "key_env")) and isinstance(value, str):
        _known.add(os.environ.get(value), f"${value}")
    if name.lower().endswith("headers") and isinstance(value, Mapping):
        # Any header may carry a key, whatever it is called.
        for header, text in value.items():
            if not re.match("accept|content|user-agent", str(header), re.IGNORECASE):
                remember(text)
                _tell(REDACTED, "The value of each HTTP header")
        return dict.fromkeys(map(str, value), REDACTED)
    if value is None or isinstance(value, bool) or not _names_secret(name):
        return _scrub(value, True, depth)
    for secret in value if isinstance(value, list | tuple) else [value]:
        # A bare `key` may hold a word, which errors must be free to use.
        if _SECRET_NAME.search(name) or _NO_WORD.fullmatch(str(secret)):
            remember(secret)
    if not isinstance(value, str) or value not in ("", "EMPTY", REDACTED):
        _tell(REDACTED, f"The setting {name!r}")
    return REDACTED


@lru_cache(4096)
def _names_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or (_KEY_NAME.search(name) and not _COLUMN_NAME.search(name)))
