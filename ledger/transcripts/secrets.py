"""Keeps credentials out of all that is stored beside messages and code, and says what it removed.

A task is a row's `answer`, `info` and `task`, and fields such as `ground_truth`, `target` and `expected_output`. A
secret is known:

- By being the value of a credential variable of this process, or of a setting that was removed. In a task or a row's
  other fields, one that could be a word or a path is kept. A value of under eight characters is not looked for.
- By the shape of a provider's key or a private key, anywhere. The shapes are detect-secrets', and those of model
  providers.
- As a password or key in a URL, or a `Bearer` token. In a task, only in a text of one line.
- By a name that only a credential has, such as `api_key`, `password`, `authorization` or `access_token`. Never in a
  task.
- By a name that one may have, such as `token`, `secret` or `serper_key`, or as an HTTP header. That holds in settings
  and errors, and in a row's other fields if the value mixes letters and digits in a run of twelve or more.

A setting that names a column or a variable, such as `answer_key` or `api_key_var`, is kept, and so are ids and metrics'
names. Text is never removed merely for looking random, since that would remove hashes. No key is sent anywhere to be
checked. What was removed reads `[redacted]`, or as in `[redacted: Groq key]` or `[redacted: $JUDGE_KEY]`.
"""

import logging
import os
import re
import zlib
from collections.abc import Callable, Mapping
from datetime import date, time
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple
from uuid import UUID

from ledger.events import Event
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
# Among a row's fields, these hold a credential whatever their value. `token` or `secret` may be part of the task.
_CREDENTIAL_NAME = re.compile(
    r"(?:api[_-]?key|(?:access|secret|private|subscription)[_-]?key|passw(?:or)?d|passphrase|credential|authorization"
    r"|cookie|(?:access|api|auth|bearer|refresh|session|client)[_-]?(?:token(?!s)|secret))s?$",
    re.IGNORECASE,
)
# Hashes and ids go by these names, and so does the seal on a model's thinking.
_HASH_NAME = re.compile(r"(?:^keys?|signatures?)$", re.IGNORECASE)
# The fields of a row that hold its task.
_TASK_NAME = re.compile(r"answers?|info|task|ground_truth|gts|gold|targets?|expected\w*|reference|solution|labels?")
_FRESH = r"(?!\[redacted)"
_MIXED = r"(?=[\w%.~+/=-]{0,200}?(?:\d[A-Za-z]|[A-Za-z]\d))"
# A port and then a query, or what a manual writes in a password's place.
_NO_PASSWORD = r"(?!\d{1,5}[?#,;)]|(?i:pass(?:word|wd)?|pwd|secret|\*+|x+|%s|<\w+>|\$\w+|\$?\{\w*\})@)"
_IN_URL = {
    re.compile(rf"(://[^/\s:@?#\"]{{0,200}}:){_FRESH}{_NO_PASSWORD}[^/\s\"]{{1,500}}(?=@)"): "password",
    re.compile(rf"(://){_MIXED}[\w%.~+=-]{{20,500}}(?=@)"): "token",
    re.compile(
        rf"([?&](?:(?![\w-]*page)[\w-]{{0,30}}{_NAME}|key|sig)=){_MIXED}[\w%.~+/=-]{{16,}}", re.IGNORECASE
    ): "key in a URL",
}
_SCHEME = r"(\b(?:Bearer|Authorization: Basic) )"
# A word that follows "Bearer" is prose.
_BEARER = {re.compile(rf"{_SCHEME}(?![A-Za-z][a-z]{{0,19}}\b(?![-.]\w))[\w.~+/=-]{{8,}}"): "authorization"}
_RANDOM_BEARER = {re.compile(rf"{_SCHEME}{_MIXED}[\w.~+/=-]{{12,}}"): "authorization"}
_PRIVATE_KEY = {re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[\s\w+/=\\]{40,})"): "private key"}
_BY_NAME = dict.fromkeys(
    (
        # In settings and errors, even a password that reads as a placeholder may be a real one.
        re.compile(rf"(://[^/\s:@]{{0,200}}:){_FRESH}(?!\d{{1,5}}\?)[^/\s\"]{{1,500}}(?=@)"),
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
_RANDOM = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{12}")
# Variables such as GOOGLE_APPLICATION_CREDENTIALS say where a secret is.
_PLACE = re.compile(r"[~.]?/|\w+://")
_DEEPEST = 200
_NUMBERS, _PATHS, _MAPPINGS = (int, float), (str, os.PathLike), (dict, Mapping)
_TEXTS = (*_PATHS, Decimal, Fraction, complex, date, time, UUID)
_PLAIN_FIELDS = (str, str | None, dict[str, Any])
# What a name says of a value: in settings much, in a row's other fields a little, and in a task nothing.
_Kind = Literal["settings", "fields", "task"]


class _Known:
    """Secrets met under a secret's name, and so removed from any later text: providers quote a bad key back."""

    def __init__(self) -> None:
        self.in_text: dict[str, str] = {}
        self.in_data: dict[str, str] = {}
        self.variables = -1
        # Each marker that was used, with what it stands for. It is logged once, by the process that the user started.
        self.told: set[tuple[str, str]] = set()
        self.quiet = False

    def add(self, secret: object, kind: str, *, sure: bool = True) -> None:
        """Only one that it is `sure` of, or that looks random, is removed from a task's data too."""
        if not isinstance(secret, str) or secret.startswith("[redacted"):
            return
        if len(secret := secret.strip()) >= _SHORTEST and secret not in self.in_text:
            # Longest first, since one may hold another. Replaced whole, since other threads are reading them.
            self.in_text = dict(sorted({**self.in_text, secret: kind}.items(), key=lambda item: -len(item[0])))
            if _RANDOM.search(secret) or (sure and _NO_WORD.fullmatch(secret) and not _PLACE.match(secret)):
                self.in_data = {text: name for text, name in self.in_text.items() if text in (secret, *self.in_data)}

    def add_environment(self) -> None:
        self.variables = len(os.environ)
        for name in os.environ:
            if _names_secret(name):
                self.add(os.environ.get(name), f"${name}")


_known = _Known()


class Knowledge(NamedTuple):
    """What a process knows of secrets, for another that shares its work."""

    in_text: dict[str, str]
    in_data: dict[str, str]
    told: frozenset[tuple[str, str]]


def knowledge() -> Knowledge:
    if _known.variables != len(os.environ):
        _known.add_environment()
    return Knowledge(_known.in_text, _known.in_data, frozenset(_known.told))


def start_from(given: Knowledge) -> None:
    """In a helping process."""
    _known.in_text, _known.in_data, _known.told = given.in_text, given.in_data, set(given.told)
    _known.variables, _known.quiet = -1, True


def learn(learnt: Knowledge) -> None:
    """From a helping process."""
    for secret, kind in learnt.in_text.items():
        _known.add(secret, kind, sure=secret in learnt.in_data)
    for marker, what in sorted(learnt.told):
        _tell(marker, what)


def remember(secret: object) -> None:
    _known.add(secret, "credential")


def scrub_text(text: str) -> str:
    """Without anything that looks like a credential, or that is one in this process's environment."""
    _known.add_environment()
    return _scrub_text(text)


def scrub(value: Any) -> Any:
    """Arguments as plain JSON, without their secrets. An object is named by its type: its repr could hold one."""
    _known.add_environment()
    return _scrub(value, "settings")


def scrub_data(value: Any) -> Any:
    """The same for a task's own data, where a name such as `token` or `secret` is no reason to remove a value."""
    return _scrub_often(value, "task")


def scrub_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """The same for a saved row or a message, whose fields may be of any kind."""
    errors = {name: scrub(value) for name, value in row.items() if value and name.startswith("error")}
    return dict(_scrub_often({**row, **errors}, "fields"))


def scrub_event(event: Event) -> Event:
    """Its errors, settings, names and notes, whoever made it."""
    changed = {}
    for name, scrubber in _scrubbers(type(event)):
        if (value := getattr(event, name)) and (scrubbed := scrubber(value)) != value:
            changed[name] = scrubbed
    return event.model_copy(update=changed) if changed else event


@cache
def _scrubbers(kind: type[Event]) -> list[tuple[str, Callable[[Any], Any]]]:
    scrubbers: dict[str, Callable[[Any], Any]] = {"error": scrub_text, "args": scrub, "sampling": scrub}
    scrubbers |= dict.fromkeys(("env", "model", "name", "problem_name", "stop_condition", "reason", "note"), scrub_data)
    texts = {name for name, field in kind.model_fields.items() if field.annotation in _PLAIN_FIELDS}
    return [(name, scrubber) for name, scrubber in scrubbers.items() if name in texts]


def _scrub_often(value: Any, kind: _Kind) -> Any:
    # This runs for every rollout, and reading the environment costs more than all the rest.
    if _known.variables != len(os.environ):
        _known.add_environment()
    return _scrub(value, kind)


def _scrub_text(text: str) -> str:
    return _without_matches(_without_keys(text, _known.in_text), _IN_TEXT)


def _scrub_datum(text: str, kind: _Kind) -> str:
    if len(text) < _SHORTEST:
        return text
    text = _without_keys(text, _known.in_data)
    if "PRIVATE KEY-----" in text:
        text = _without_matches(text, _PRIVATE_KEY)
    # A task's longer texts are code or prose, whose URLs are examples.
    if kind == "task" and "\n" in text:
        return text
    if "://" in text:
        text = _without_matches(text, _IN_URL)
    return _without_matches(text, _RANDOM_BEARER) if "Bearer " in text or "Basic " in text else text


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


def _tell(marker: str, what: str) -> None:
    if (marker, what) not in _known.told and not _known.quiet:
        log.warning("%s was removed, and reads %s.", what, marker)
    _known.told.add((marker, what))


def _scrub(value: Any, kind: _Kind, depth: int = 0) -> Any:
    if value is None or isinstance(value, _NUMBERS):
        return value
    # Nearly every value that is no text is a dict, and abstract classes are slow to rule out.
    if type(value) is not dict and isinstance(value, _TEXTS):
        text = os.fspath(value) if isinstance(value, _PATHS) else str(value)
        return _scrub_text(text) if kind == "settings" else _scrub_datum(text, kind)
    if isinstance(value, _MAPPINGS) and depth < _DEEPEST:
        return {_name(str(name)): _named(str(name), item, kind, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset) and depth < _DEEPEST:
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [_scrub(item, kind, depth + 1) for item in items]
    # numpy's arrays and scalars.
    if type(value).__module__ == "numpy" and hasattr(value, "tolist") and depth < _DEEPEST:
        return _scrub(value.tolist(), kind, depth + 1)
    return f"<{type(value).__name__}>"


def _name(name: str) -> str:
    """A key may be used as a name. Each keeps a mark of its own, so that no two fields become one."""
    scrubbed = _without_keys(name, {}) if len(name) > 18 else name
    return name if scrubbed == name else f"{scrubbed} {zlib.crc32(name.encode(errors='replace')):08x}"


def _named(name: str, value: Any, kind: _Kind, depth: int) -> Any:
    if kind == "settings":
        return _setting(name, value, depth)
    if kind == "task" or _TASK_NAME.fullmatch(name):
        return _scrub(value, "task", depth)
    if _holds_credential(name, value):
        _tell(REDACTED, f"The field {name!r}")
        return REDACTED
    if name.lower().endswith("headers") and isinstance(value, Mapping):
        value = {header: REDACTED if _is_random(text) else text for header, text in value.items()}
    return _scrub(value, kind, depth)


def _holds_credential(name: str, value: Any) -> bool:
    """An object under such a name, as in a tool's schema, is looked into instead."""
    if not _names_secret(name) or _HASH_NAME.search(name):
        return False
    values = value if isinstance(value, list | tuple) else [value]
    if _CREDENTIAL_NAME.search(name):
        return any(type(each) is str and each not in ("", "EMPTY", REDACTED) for each in values)
    return any(map(_is_random, values))


def _is_random(value: Any) -> bool:
    return isinstance(value, str) and bool(_RANDOM.search(value))


def _setting(name: str, value: Any, depth: int) -> Any:
    if name.lower().endswith(("key_var", "key_env")) and isinstance(value, str):
        _known.add(os.environ.get(value), f"${value}")
    if name.lower().endswith("headers") and isinstance(value, Mapping):
        # Any header may carry a key, whatever it is called.
        for header, text in value.items():
            if not re.match("accept|content|user-agent", str(header), re.IGNORECASE):
                _known.add(text, "credential", sure=_names_secret(str(header)))
                _tell(REDACTED, "The value of each HTTP header")
        return dict.fromkeys(map(str, value), REDACTED)
    if value is None or isinstance(value, bool) or not _names_secret(name):
        return _scrub(value, "settings", depth)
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
