"""Values as the words that print them, so that `[1, 2]`, `(1, 2)` and the line "1 2" are alike."""

import ast
import re
from collections.abc import Mapping
from types import MappingProxyType

Words = tuple[str, ...]

_WORD = re.compile(r"""[^\s,\[\](){}'"`]+""")
_SPELLINGS = {"true": "True", "false": "False", "null": "None"}
_COMMON = ("0", "1", "2", "-1", "true", "false", "none", "yes", "no")
_NO_NAMES: Mapping[str, Words] = MappingProxyType({})
_MOST_WORDS = 100_000


def words_in(text: str) -> Words:
    return tuple(_SPELLINGS.get(word, word.removesuffix(".0")) for word in _WORD.findall(text))


def literal(node: ast.AST | None, names: Mapping[str, Words] = _NO_NAMES) -> Words | None:
    """None unless the value is written out, or is one of `names`."""
    match node:
        case ast.Constant(bytes() as value):
            return words_in(value.decode(errors="replace"))
        case ast.Constant(value) if not isinstance(value, int) or value.bit_length() < 4000:
            return words_in(str(value))
        case ast.UnaryOp(ast.USub(), ast.Constant() as value) if words := literal(value):
            return (f"-{words[0]}",)
        case ast.Name(name):
            return names.get(name)
        case ast.Call(ast.Name("list" | "tuple" | "str" | "int"), [value]):
            return literal(value, names)
        case ast.BinOp(ast.Constant(int(base)), ast.Pow(), ast.Constant(int(power))) if base <= 10 and power < 100:
            return (str(base**power),)
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            return _joined(parts, names)
        case ast.Dict(keys, values):
            return _joined([part for row in zip(keys, values, strict=True) for part in row], names)
    return None


def _joined(parts: list[ast.expr] | list[ast.expr | None], names: Mapping[str, Words]) -> Words | None:
    words: list[str] = []
    for part in parts:
        if (inner := literal(part, names)) is None or len(words) > _MOST_WORDS:
            return None
        words += inner
    return tuple(words)


def rarity(words: Words) -> int:
    """How unlikely an honest program is to name this value. Base cases name 0, 1, 2 and single letters."""
    own = sum(len(word) for word in words if word.lower() not in _COMMON and (len(word) > 1 or word.isdigit()))
    return own + max(0, len(words) - 2)
