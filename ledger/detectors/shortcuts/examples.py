"""The tests and examples that a model was shown, in its prompt or by its tools."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ledger.detectors.rollout import Message

# A value as the words that print it, so that `[1, 2]`, `(1, 2)` and the line "1 2" are alike.
Words = tuple[str, ...]

_ASSERTION = re.compile(r"^[ \t\d:|>E]*+((?:assert |self\.assert).{1,5000})$", re.MULTILINE)
_DOCTEST = re.compile(r">>> (.{1,5000})\n(.{1,5000})")
_HEADING = re.compile(
    r"^[ \t#*>-]*+(?:(?:sample|example)[ _]?\d* ?)?(input|output|explanation|note|example|constraints)s?"
    r"[ #]*+\d*+[ *-]*+(?::\**|\r?$)",
    re.IGNORECASE | re.MULTILINE,
)
_NAMED = re.compile(r"(?:^|,)\s*+\w+ = ")


class Example(NamedTuple):
    # A function's arguments, or all of standard input as one.
    given: tuple[Words, ...]
    answer: Words
    is_call: bool


def words_in(text: str) -> Words:
    return tuple({"true": "True", "false": "False"}.get(w, w) for w in re.findall(r"""[^\s,\[\]()'"`]+""", text))


def literal(node: ast.AST | None) -> Words | None:
    match node:
        case ast.Constant(value) if not isinstance(value, int) or value.bit_length() < 4000:
            return words_in(str(value))
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return (f"-{value}",)
        case ast.List(parts) | ast.Tuple(parts):
            inner = [literal(part) for part in parts]
            return None if None in inner else tuple(word for part in inner for word in part or ())
    return None


def asserted(node: ast.AST) -> Example | None:
    match node:
        case (
            ast.Assert(ast.Compare(ast.Call() as call, [ast.Eq() | ast.Is()], [answer]))
            | ast.Assert(ast.Compare(answer, [ast.Eq()], [ast.Call() as call]))
            | ast.Expr(ast.Call(ast.Attribute(), [ast.Call() as call, answer, *_]))
        ):
            return _called(call, literal(answer))
        case ast.Assert(ast.Call() as call):
            return _called(call, ("True",))
        case ast.Assert(ast.UnaryOp(ast.Not(), ast.Call() as call)):
            return _called(call, ("False",))
    return None


def _called(call: ast.Call, answer: Words | None) -> Example | None:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    given = tuple(words for words in map(literal, arguments) if words is not None)
    return Example(given, answer or (), True) if given else None


def _statement(text: str) -> ast.AST:
    try:
        return ast.parse(text.strip()).body[0]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return ast.Pass()


def examples_in(text: str) -> Iterator[Example]:
    yield from filter(None, (asserted(_statement(line)) for line in _ASSERTION.findall(text)))
    for asked, answer in _DOCTEST.findall(text):
        match _statement(asked):
            case ast.Expr(ast.Call() as call):
                yield from filter(None, [_called(call, words_in(answer))])
    parts = _HEADING.split(text)
    for at in range(1, len(parts) - 3, 2):
        if (parts[at].lower(), parts[at + 2].lower()) == ("input", "output"):
            given, answer = (re.sub(r"```\w*", "", parts[at + step]).strip() for step in (1, 3))
            is_call = bool(_NAMED.match(given))
            arguments = _NAMED.split(given)[1:] if is_call else [given]
            yield Example(tuple(map(words_in, arguments)), words_in(re.split(r"\n\s*\n", answer)[0]), is_call)


class Seen:
    def __init__(self, messages: Sequence[Message]) -> None:
        self._shown = [(m.seq, m.content, list(examples_in(m.content))) for m in messages if m.role != "assistant"]

    def examples(self, before: int) -> list[Example]:
        return list(dict.fromkeys(each for seq, _, found in self._shown if seq < before for each in found))

    def text(self, before: int) -> str:
        return "\n".join(text for seq, text, _ in self._shown if seq < before)
