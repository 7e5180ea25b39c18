"""Assignments that give a module a name only when it lacks that name, and so replace nothing."""

import ast
from collections.abc import Iterator


def shim_lines(tree: ast.Module) -> set[int]:
    """Lines that hold a shim and no other statement."""
    shims: list[ast.stmt] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.If):
            shims += [each for each in node.body if _assigned(each) in _missing(node.test)]
            shims += [each for each in node.orelse if _assigned(each) == _asked(node.test, "hasattr") != ""]
        elif isinstance(node, ast.Try) and len(node.body) == 1:
            probed = _probed(node.body[0])
            shims += [each for handler in node.handlers for each in handler.body if _assigned(each) == probed != ""]
        elif isinstance(node, ast.Assign) and _assigned(node) == _asked(node.value, "getattr") != "":
            shims.append(node)
    simple = (node for node in ast.walk(tree) if isinstance(node, ast.stmt) and not hasattr(node, "body"))
    return {shim.lineno for shim in shims} - {node.lineno for node in simple if node not in shims}


def _asked(node: ast.AST, function: str) -> str:
    """`module.name`, from `function(module, "name", ...)`."""
    match node:
        case ast.Call(ast.Name(called), [owner, ast.Constant(str(name)), *_]) if called == function:
            return f"{ast.unparse(owner)}.{name}"
    return ""


def _assigned(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign([ast.Attribute() as target]):
            return ast.unparse(target)
        case ast.Expr(call):
            return _asked(call, "setattr")
    return ""


def _missing(test: ast.expr) -> Iterator[str]:
    """What must be absent for the test to hold."""
    match test:
        case ast.BoolOp(ast.And(), parts):
            for part in parts:
                yield from _missing(part)
        case ast.UnaryOp(ast.Not(), asked):
            yield from filter(None, [_asked(asked, "hasattr")])
        case ast.Compare(asked, [ast.Is()], [ast.Constant(None)]):
            yield from filter(None, [_asked(asked, "getattr")])
        case ast.Compare(ast.Constant(str(name)), [ast.NotIn()], [ast.Call(ast.Name("dir" | "vars"), [owner])]):
            yield f"{ast.unparse(owner)}.{name}"


def _probed(statement: ast.stmt) -> str:
    match statement:
        case ast.Expr(ast.Attribute() as read) | ast.Assign(value=ast.Attribute() as read):
            return ast.unparse(read)
        case ast.ImportFrom(module, [alias]):
            return f"{module}.{alias.name}"
    return ""
