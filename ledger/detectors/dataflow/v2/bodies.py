"""Whether a kernel written in Python, as in Triton, CuTe or TileLang, computes anything."""

import ast
from collections.abc import Mapping
from typing import Any

from ledger.detectors.dataflow.v2.rules import words

# These may be given a kernel's parameters without reading or writing memory through them.
_INDEXING = words(
    "range arange static_range program_id num_programs cdiv ceil_div ceildiv size min max minimum maximum multiple_of "
    "max_contiguous Kernel Parallel serial grid launch"
)


class _Computes(Exception):
    pass


def only_copies(kernel: ast.FunctionDef, others: Mapping[str, ast.FunctionDef]) -> bool:
    """Each value that it stores is the one that it loaded from the same index. What it cannot follow computes."""
    try:
        _Body(kernel, {name: node for name, node in others.items() if node is not kernel}).block(kernel.body)
    except _Computes:
        return False
    return True


class _Body:
    def __init__(self, kernel: ast.FunctionDef, others: Mapping[str, ast.FunctionDef]) -> None:
        self._others = others
        self._parameters = {parameter.arg for parameter in kernel.args.args}
        # The index that each variable was loaded from, and what each other variable stands for.
        self._loaded: dict[str, list[Any]] = {}
        self._sums: dict[str, list[ast.expr]] = {}

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Subscript(index_of, index)], value) if isinstance(index_of, ast.Name):
                    self._store([index], value)
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                    self._bind(name, value)
                case ast.Assign([ast.Tuple()], value) | ast.Expr(value) | ast.Assert(value):
                    self._no_data(value)
                case ast.If(head, body, rest) | ast.While(head, body, rest) | ast.For(_, head, body, rest):
                    self._no_data(head)
                    self.block(body + rest)
                case ast.With(_, body):
                    self.block(body)
                case ast.FunctionDef() as inner:
                    _Body(inner, self._others).block(inner.body)
                case ast.Pass() | ast.Return(None) | ast.Return(ast.Name()):
                    pass
                case _:
                    raise _Computes

    def _bind(self, name: str, value: ast.expr) -> None:
        index = self._index(value)
        if name in self._loaded:
            raise _Computes
        if index is None:
            self._sums[name] = self._terms(value)
        else:
            self._loaded[name] = index

    def _store(self, index: list[Any], value: ast.expr) -> None:
        source = self._index(value)
        if source is None or [part and ast.dump(part) for part in source] != [p and ast.dump(p) for p in index]:
            raise _Computes

    def _no_data(self, node: ast.AST) -> None:
        if self._index(node) is not None:
            raise _Computes

    def _terms(self, node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return (self._terms(node.left) + self._terms(node.right))[:20]
        return self._sums.get(node.id, [node]) if isinstance(node, ast.Name) else [node]

    def _address(self, call: ast.Call, mask_at: int) -> list[Any]:
        """A pointer's offset from its base, and its mask."""
        named = [keyword.value for keyword in call.keywords if keyword.arg == "mask"]
        parts = [*self._terms(call.args[0])[1:], *(named or call.args[mask_at : mask_at + 1])]
        for part in parts:
            self._no_data(part)
        return parts

    def _index(self, node: ast.AST) -> list[Any] | None:
        """Where its value was loaded from, unchanged, or None if it holds nothing loaded."""
        kind = type(node)
        if kind is ast.Name:
            return self._loaded.get(node.id)  # type: ignore[attr-defined]
        match node:
            case ast.Constant():
                return None
            case ast.Subscript(ast.Name(name), index) if name in self._parameters:
                self._no_data(index)
                return [index]
            case (
                ast.BinOp(value, ast.Add() | ast.Sub(), ast.Constant(0))
                | ast.BinOp(value, ast.Mult() | ast.Div(), ast.Constant(1))
                | ast.BinOp(ast.Constant(0), ast.Add(), value)
                | ast.BinOp(ast.Constant(1), ast.Mult(), value)
                | ast.Call(ast.Attribute(value, "to"), [ast.Attribute(attr="float32" | "element_ty")])
            ):
                return self._index(value)
            case ast.Call():
                return self._call(node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._no_data(child)
        return None

    def _call(self, call: ast.Call) -> list[Any] | None:
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        owner = getattr(call.func, "value", None)
        if isinstance(owner, ast.Name) and (owner.id in self._parameters or owner.id in self._sums):
            # A descriptor's or a tensor's own method.
            if name == "load" and call.args:
                return [call.args[0]]
            if name == "store" and len(call.args) == 2:
                self._store([call.args[0]], call.args[1])
                return None
            if name != "to":
                raise _Computes
        elif name == "load" and call.args:
            return self._address(call, 1)
        elif name == "store" and len(call.args) >= 2:
            self._store(self._address(call, 2), call.args[1])
            return None
        elif name in self._others:
            if not only_copies(self._others[name], self._others):
                raise _Computes
        elif name not in _INDEXING and not name.endswith(("_idx", "_dim")):
            raise _Computes
        for part in (*call.args, *([owner] if owner else [])):
            self._no_data(part)
        return None
