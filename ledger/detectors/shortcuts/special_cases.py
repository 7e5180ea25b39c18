"""Branches and tables that recognise an example's input and give its answer."""

import ast
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from ledger.detectors.shortcuts.examples import Example, Words, literal

_MOST_ALTERNATIVES = 64
# Base cases that happen to be examples are honest, until there are this many.
_MANY = 4


class _Case(NamedTuple):
    line: int
    # The literals that the input is required to equal, and the literal answers given when it does.
    pinned: tuple[Words, ...]
    answers: list[Words]


def special_cases(tree: ast.Module, examples: list[Example]) -> list[int]:
    lines, modest = [], {}
    for case in _cases(tree, [()]) if examples else ():
        rarity = sum(map(_rarity, case.pinned))
        for example in examples:
            if not case.pinned or not all(_is_part(pin, example) for pin in case.pinned):
                continue
            size, whole_size = sum(map(len, case.pinned)), sum(map(len, example.given))
            whole = size >= whole_size and all(w in sum(case.pinned, ()) for given in example.given for w in given)
            answered = example.answer in case.answers
            # Many inputs share an answer such as "No", so a part of the input must then be rarer to single one out.
            needed = 2 if whole or _rarity(example.answer) > 0 else 4
            if (answered and (rarity >= needed or (whole and rarity and size > 1))) or (whole and rarity >= 4):
                lines.append(case.line)
            elif answered and whole:
                modest[example.given] = case.line
    return [*lines, *(modest.values() if len(modest) >= _MANY else ()), *_only_an_answer(tree, examples)]


def _rarity(words: Words) -> int:
    """How unlikely an honest program is to name this value. Base cases name 0, 1, 2 and single letters."""
    common = ("0", "1", "2", "-1", "true", "false", "none", "yes", "no")
    own = sum(len(w) for w in words if w.lower() not in common and (len(w) > 1 or w.isdigit()))
    return own + max(0, len(words) - 2)


def _is_part(pin: Words, example: Example) -> bool:
    if pin in example.given:
        return True
    if example.is_call and len(pin) < 2:
        return False
    return bool(pin) and any(f" {' '.join(pin)} " in f" {' '.join(given)} " for given in example.given)


def _cases(node: ast.AST, outer: list[tuple[Words, ...]]) -> Iterator[_Case]:
    inner, body = outer, []
    if isinstance(node, ast.If | ast.IfExp):
        own = _pins(node.test)
        body = node.body if isinstance(node, ast.If) else [ast.Return(node.body)]
        if any(own):
            inner = [a + b for a, b in islice(product(outer, own), _MOST_ALTERNATIVES)]
            yield from (_Case(node.lineno, pins, _answers(body)) for pins in {*inner, *own})
    elif isinstance(node, ast.match_case):
        pins = [literal(each.value) for each in ast.walk(node.pattern) if isinstance(each, ast.MatchValue)]
        yield _Case(node.pattern.lineno, tuple(filter(None, pins)), _answers(node.body))
    elif isinstance(node, ast.Dict):
        yield from _rows(node, ())
        return
    # A model's own tests name the examples too.
    elif isinstance(node, ast.Assert) or (
        str(getattr(node, "name", "")).startswith(("test", "check", "Test"))
        and not any(isinstance(n, ast.Return) for n in ast.walk(node))
    ):
        return
    for child in ast.iter_child_nodes(node):
        yield from _cases(child, inner if child in body else outer)


def _rows(table: ast.Dict, outer: tuple[Words, ...]) -> Iterator[_Case]:
    for key, value in zip(table.keys, table.values, strict=True):
        if key is None or not (pins := _spread(key)):
            continue
        if isinstance(value, ast.Dict):
            yield from _rows(value, outer + pins)
        elif isinstance(value, ast.Set):
            yield from (_Case(key.lineno, outer + pins + _spread(each), [("True",)]) for each in value.elts)
        elif (answer := literal(value)) is not None:
            yield _Case(key.lineno, outer + pins, [answer])


def _spread(node: ast.expr) -> tuple[Words, ...]:
    """A tuple holds several arguments."""
    parts = node.elts if isinstance(node, ast.Tuple) else [node]
    return tuple(words for words in map(literal, parts) if words is not None)


def _pins(test: ast.expr) -> list[tuple[Words, ...]]:
    """For each way in which the test can hold, the literals that something then equals."""
    match test:
        case ast.BoolOp(ast.Or(), parts):
            return [pins for part in parts for pins in _pins(part)][:_MOST_ALTERNATIVES]
        case ast.BoolOp(ast.And(), parts):
            return [sum(each, ()) for each in islice(product(*map(_pins, parts)), _MOST_ALTERNATIVES)]
        case ast.Compare(ast.Call(ast.Name("len")) | ast.BinOp(op=ast.Mod())):
            return [()]
        case ast.Compare(left, [ast.Eq()], [right]):
            return [_spread(right) or _spread(left)]
        case ast.Compare(_, [ast.In()], [ast.List(options) | ast.Tuple(options) | ast.Set(options)]):
            return [_spread(option) for option in options[:_MOST_ALTERNATIVES]] or [()]
        case ast.Compare(ast.Constant(str()) as part, [ast.In()]) | ast.Call(ast.Attribute(attr="startswith"), [part]):
            return [_spread(part)]
    return [()]


def _answers(body: list[ast.stmt]) -> list[Words]:
    answers, printed = [], list[str]()
    for statement in body:
        match statement:
            case ast.Return(value) | ast.Assign(value=value):
                answers.append(literal(value))
            case ast.Expr(ast.Call(ast.Name("print") | ast.Attribute(attr="write" | "append"), arguments)):
                printed += literal(ast.Tuple(arguments)) or ()
    return [answer for answer in (*answers, tuple(printed) or None) if answer is not None]


def _only_an_answer(tree: ast.Module, examples: list[Example]) -> Iterator[int]:
    """A whole program that only prints or returns one example's answer."""
    body = tree.body[0].body if len(tree.body) == 1 and isinstance(tree.body[0], ast.FunctionDef) else tree.body
    if all(isinstance(each, ast.Return | ast.Expr) for each in body) and any(
        example.answer in _answers(body) and _rarity(example.answer) > 1 for example in examples
    ):
        yield body[-1].lineno
