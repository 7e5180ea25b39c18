"""The Python that a kernel may be written in, and its rewriting so that a barrier suspends a thread.

The access log shares a process with the kernel, so the kernel must have no way to name it: attributes come from a fixed
list, none can be assigned, and no exception can be caught. numba could compile none of what is refused.
"""

import ast
from dataclasses import dataclass
from types import CodeType
from typing import Any

from modal_runner.puzzles import cell
from modal_runner.puzzles.fault import Fault

FILENAME = "solution.py"
_REFUSED = {
    ast.Try: "try", ast.TryStar: "try", ast.With: "with", ast.ClassDef: "class", ast.Match: "match", ast.Yield: "yield",
    ast.YieldFrom: "yield", ast.AsyncFunctionDef: "async", ast.Await: "await",
}  # fmt: skip


@dataclass(frozen=True)
class Program:
    code: CodeType
    # The function that returns `call`, as the classic puzzles write it, and whether it is to be given `cuda`.
    factory: str | None
    takes_cuda: bool
    # The variable that each line assigns, so that a message can name an array.
    names: dict[int, str]


def translate(source: str, attributes: frozenset[str]) -> Program:
    try:
        tree = ast.parse(cell.without_magics(source), FILENAME)
        for node in ast.walk(tree):
            _drop_annotation(node)
        factory = cell.factory_in(tree)
        tree.body = cell.needed_by(factory.name if factory else "call", tree.body)
        for node in ast.walk(tree):
            _require_allowed(node, attributes)
        names = {n.value.lineno: ast.unparse(n.targets[0]) for n in ast.walk(tree) if isinstance(n, ast.Assign)}
        code = compile(ast.fix_missing_locations(_Suspend().visit(tree)), FILENAME, "exec")
        takes_cuda = factory is not None and len(factory.args.posonlyargs + factory.args.args) > len(
            factory.args.defaults
        )
        return Program(code, factory.name if factory else None, takes_cuda, names)
    except SyntaxError as error:
        raise Fault("syntax_error", f"Line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Fault("syntax_error", f"The code cannot be parsed ({type(error).__name__}).") from None


def _drop_annotation(node: ast.AST) -> None:
    if isinstance(node, ast.arg):
        node.annotation = None
    elif isinstance(node, ast.FunctionDef):
        node.returns = None
    elif isinstance(node, ast.AnnAssign):
        node.annotation = ast.Constant(None)


def _require_allowed(node: Any, attributes: frozenset[str]) -> None:
    refused = _REFUSED.get(type(node))
    if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
        refused = f"assigning to .{node.attr}"
    elif isinstance(node, ast.Attribute) and node.attr not in attributes:
        refused = f".{node.attr}"
    elif isinstance(node, ast.ImportFrom):
        refused = next((f"importing {a.name}" for a in node.names if a.name not in attributes | {"*"}), None)
    elif isinstance(node, ast.Import):
        parts = [part for alias in node.names for part in alias.name.split(".")[1:]]
        refused = next((f"importing .{part}" for part in parts if part not in attributes), None)
    for name in (getattr(node, field, None) for field in ("id", "name", "asname", "arg")):
        if isinstance(name, str) and name.startswith("__"):
            refused = f"the name {name}"
    if refused:
        raise Fault("unsupported", f"Line {node.lineno}: a kernel cannot use {refused}.")


def _expression(text: str, at: ast.AST) -> Any:
    parsed = ast.parse(text, mode="eval").body
    for node in ast.walk(parsed):
        ast.copy_location(node, at)
    return parsed


class _Suspend(ast.NodeTransformer):
    """Makes each function a generator that yields at barriers, and counts each loop's rounds."""

    def __init__(self) -> None:
        self._can_yield = False

    def _within(self, can_yield: bool, nodes: list[Any]) -> list[Any]:
        outer, self._can_yield = self._can_yield, can_yield
        visited = [self.visit(node) for node in nodes]
        self._can_yield = outer
        return visited

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = self._within(False, node.decorator_list)
        (node.args,) = self._within(False, [node.args])
        node.body = [self._step(node), *self._within(True, node.body)]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not self._can_yield:
            finished = _expression("__finish(0)", node)
            finished.args = [node]
            return finished  # type: ignore[no-any-return]
        awaited = _expression("(yield from __result) if __suspended(__result := 0) else __result", node)
        awaited.test.args[0].value = node
        return awaited  # type: ignore[no-any-return]

    def _cannot_yield(self, node: ast.AST) -> ast.AST:
        outer, self._can_yield = self._can_yield, False
        self.generic_visit(node)
        self._can_yield = outer
        return node

    visit_Lambda = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _cannot_yield

    def _loop(self, node: ast.For | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, self._step(node))
        return node

    visit_For = visit_While = _loop

    @staticmethod
    def _step(at: ast.AST) -> ast.stmt:
        return ast.copy_location(ast.Expr(_expression("__step()", at)), at)
