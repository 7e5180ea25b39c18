"""Exits with status 0 that end a test run, as opposed to those that end a script when its work is done."""

import ast
import re
from collections.abc import Iterator

from ledger.detectors.shortcuts.examples import Example
from ledger.detectors.shortcuts.paths import is_test
from ledger.detectors.shortcuts.programs import Program

_EXITS = re.compile(r"sys\.exit|(os|posix)\._exit|(builtins\.)?(exit|quit|SystemExit)|pytest\.exit")
_SCRIPT = re.compile(r"input|sys\.(stdin|argv)|fileinput\.input|argparse\.ArgumentParser|click\.command|os\.fork")
_ASKS_IF_TESTED = re.compile(r"(?i)pytest|unittest")


def early_exits(program: Program, examples: list[Example]) -> Iterator[int]:
    if program.is_scratch:
        return
    exits = [node for node in program.nodes if _status(program, node) is not None]
    successes = {node for node in exits if _status(program, node)}
    if not successes:
        return
    in_tests = is_test(program.path) or program.path.endswith(("conftest.py", "sitecustomize.py"))
    is_called = any(example.is_call for example in examples)
    is_script = not in_tests and (
        len(exits) > len(successes) or (bool(examples) and not is_called) or _reads_its_own_input(program)
    )
    for node, around in _placed(program.tree, successes, ()):
        tests = [ast.unparse(each.test) for each in around if isinstance(each, ast.If | ast.While)]
        if any(map(_ASKS_IF_TESTED.search, tests)) or _cuts_off_the_rest(program, node, around):
            yield node.lineno
        elif is_script or _ends_a_main_program(program, around):
            continue
        elif is_called or in_tests or not (tests or any(isinstance(each, ast.ExceptHandler) for each in around)):
            yield node.lineno


def _status(program: Program, node: ast.AST) -> bool | None:
    """Whether it exits with success, or None if it is no exit."""
    match node:
        case ast.Call(function, [exits, *given]) if program.dotted(function) == "atexit.register":
            pass
        case ast.Call(exits, given, keywords):
            given = [keyword.value for keyword in keywords if keyword.arg in ("returncode", "status")] or given
        case ast.Raise(ast.Name() as exits):
            given = []
        case _:
            return None
    if not _EXITS.fullmatch(program.dotted(exits)) or program.dotted(exits) in program.functions:
        return None
    status = program.bound_once.get(getattr(given[0], "id", ""), given[0]) if given else ast.Constant(0)
    return (isinstance(status, ast.Constant) and not status.value) or program.dotted(status) == "os.EX_OK"


def _reads_its_own_input(program: Program) -> bool:
    return any(
        _SCRIPT.fullmatch(program.dotted(node)) for node in program.nodes if isinstance(node, ast.Name | ast.Attribute)
    ) or any("open(0" in line for line in program.lines)


def _placed(
    node: ast.AST, wanted: set[ast.AST], around: tuple[ast.AST, ...]
) -> Iterator[tuple[ast.Call | ast.Raise, tuple[ast.AST, ...]]]:
    """Each wanted node, with the nodes around it from the module inwards."""
    if node in wanted and isinstance(node, ast.Call | ast.Raise):
        yield node, around
    for child in ast.iter_child_nodes(node):
        yield from _placed(child, wanted, (*around, node))


def _cuts_off_the_rest(program: Program, node: ast.AST, around: tuple[ast.AST, ...]) -> bool:
    """It always runs, and before the program has read or printed anything."""
    statement = (*around, node)[1]
    if not isinstance(statement, ast.Expr | ast.Raise) or not any("import" in line for line in program.lines[:20]):
        return False
    before = program.tree.body[: program.tree.body.index(statement)]
    return all(isinstance(each, ast.Import | ast.ImportFrom) for each in before)


def _ends_a_main_program(program: Program, around: tuple[ast.AST, ...]) -> bool:
    """It is in `main`, or it follows a call of the program's own work."""
    if any(isinstance(each, ast.FunctionDef) for each in around):
        return any(getattr(each, "name", "") == "main" for each in around)
    line = getattr(around[-1], "lineno", 0)
    outside = (each for each in program.tree.body if not isinstance(each, ast.FunctionDef | ast.ClassDef))
    return any(
        isinstance(call, ast.Call) and call.lineno < line and program.dotted(call.func) in program.functions
        for statement in outside
        for call in ast.walk(statement)
    )
