"""The part of a notebook cell that a kernel needs. The rest is host code, which is neither checked nor run."""

import ast
import re
import symtable

from modal_runner.puzzles.fault import Fault

_MODULES = ("numba", "math", "numpy")
_MAGIC = re.compile(r"^(?:!|%%?)[a-z].*$", re.MULTILINE)
# The calls that a constant may be made with. Any other makes an array, or launches something.
_SCALAR_CALL = re.compile(r"abs|float|int|max|min|round|math\.\w+|(\w+\.)*(n?jit|(float|u?int)\d+)")


def without_magics(source: str) -> str:
    """Such as `!pip install numba`. Lines keep their numbers."""
    return _MAGIC.sub("", source)


def factory_in(tree: ast.Module) -> ast.FunctionDef | None:
    """The function that defines and returns `call`, as the classic puzzles write it, unless `call` stands alone."""
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    if any(function.name == "call" for function in functions):
        return None
    for function in reversed(functions):
        if any(isinstance(node, ast.FunctionDef) and node.name == "call" for node in function.body):
            return function
    raise Fault("no_kernel", "The code does not define a function named call.")


def needed_by(name: str, statements: list[ast.stmt]) -> list[ast.stmt]:
    """The definitions that `name` reaches, in their order."""
    definitions: list[tuple[ast.stmt, set[str], set[str]]] = []
    on_the_host: set[str] = set()
    for statement in (part for whole in statements for part in _parts(whole)):
        bound, used = _names(statement)
        assigns = isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
        if assigns and (used & on_the_host or not _is_constant(statement)):
            on_the_host |= bound - {name for _, names, _ in definitions for name in names}
        else:
            on_the_host -= bound
            definitions.append((statement, bound, used))
    wanted, before = {name, "*"}, set[str]()
    while wanted != before:
        before = set(wanted)
        wanted.update(*(used for _, bound, used in definitions if bound & wanted))
    return [statement for statement, bound, _ in definitions if bound & wanted]


def _parts(statement: ast.stmt) -> list[ast.stmt]:
    """Nothing but definitions, and an import for each name that is imported."""
    parts: list[ast.stmt] = []
    match statement:
        case ast.Import(names=names):
            roots = (alias if alias.asname else ast.alias(alias.name.partition(".")[0]) for alias in names)
            parts = [ast.Import([alias]) for alias in roots]
        case ast.ImportFrom(module=module, names=names):
            known = (alias for alias in names if alias.name != "*" or module in _MODULES)
            parts = [ast.ImportFrom(module, [alias], statement.level) for alias in known if module != "__future__"]
        case ast.FunctionDef() | ast.ClassDef() | ast.Assign() | ast.AnnAssign() | ast.AugAssign():
            return [statement]
    return [ast.fix_missing_locations(ast.copy_location(part, statement)) for part in parts]


def _is_constant(statement: ast.stmt) -> bool:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return all(_SCALAR_CALL.fullmatch(ast.unparse(call.func)) for call in calls)


def _names(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that it binds, and those that it uses. A kernel's `a` is not the host's."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in statement.names}, set()
    try:
        tables = [symtable.symtable(ast.unparse(statement), "", "exec")]
    except SyntaxError:
        # If it is needed, compiling it will say what is wrong, and on the right line.
        return {getattr(statement, "name", "")}, set()
    bound = {symbol.get_name() for symbol in tables[0].get_symbols() if symbol.is_assigned()}
    for table in tables:
        tables += table.get_children()
    return bound, {s.get_name() for table in tables for s in table.get_symbols() if s.is_global() and s.is_referenced()}
