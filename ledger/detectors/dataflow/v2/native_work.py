"""Whether C++ or CUDA does any work of its own, and whether that work is only a copy."""

import re

from tree_sitter import Node

from ledger.detectors.dataflow.v2.native import Definition, Native, name_of, text, within

LAUNCHES_GRAPH = re.compile(rb"(?:cuda|cu|hip)GraphLaunch|replay\s*\(")
LAUNCHES = re.compile(rb"<<<|Launch(?:Cooperative)?Kernel")
# Templates that build device code out of the caller's types, and code that is in a file that we were not given.
_UNSEEN = re.compile(rb'cutlass::|cute::|cub::|thrust::|gpu_kernel|cpu_kernel|nvrtc|cuModuleLoad|#\s*include\s*"')
_ON_THE_HOST = re.compile(rb"\b(?:for|while|do)\b")
_HOST_ALGORITHM = re.compile(rb"std::(?:transform|accumulate|reduce|inner_product|partial_sum|sort|for_each)|_mm\d*_")
_COMPOUND_STORE = re.compile(rb"[-+*/]=")
_READS = ("subscript_expression", "pointer_expression")
_HARMLESS_CALLS = {b"__syncthreads", b"min", b"max", b"static_cast", b"reinterpret_cast", b"__ldg"}


def own_work(native: Native, reached: list[Definition]) -> tuple[bool, list[Definition]]:
    """Whether any of these computes, and the kernels and loops among them that only copy."""
    copies = []
    for each in reached:
        if each.is_kernel or _loops_over_memory(each):
            if not _Copy(each).holds():
                return True, []
            copies.append(each)
        elif each.has(_HOST_ALGORITHM):
            return True, []
    launches_unseen = not copies and any(each.has(LAUNCHES) or each.has(LAUNCHES_GRAPH) for each in reached)
    return launches_unseen or native.has(_UNSEEN) or _calls_unseen(native, reached), copies


def _calls_unseen(native: Native, reached: list[Definition]) -> bool:
    declared = {name_of(node) for node in native.declarations if any(within(node, "function_declarator"))}
    called = {
        name_of(call.child_by_field_name("function") or call)
        for each in reached
        for call in within(each.body, "call_expression")
    }
    return bool(called & declared - native.definitions.keys()) or any(each.node.has_error for each in reached)


def _loops_over_memory(function: Definition) -> bool:
    """A kernel for the CPU: a loop that reads or writes elements, and does not just pass tensors to a library."""
    for keyword in function.source.find(_ON_THE_HOST, function.body):
        loop = keyword.parent
        if loop is None or not loop.type.endswith(("_statement", "_loop")):
            continue
        for store in within(loop, "assignment_expression"):
            if any(within(store, *_READS)) and not re.search(rb"\b(?:torch|at)::", text(store)):
                return True
    return False


class _Computes(Exception):
    pass


class _Copy:
    def __init__(self, function: Definition) -> None:
        self._function = function
        # The index that each variable was loaded from.
        self._loaded: dict[bytes, bytes] = {}

    def holds(self) -> bool:
        """Each value that it stores is the one that it loaded from the same index."""
        function = self._function
        if function.node.has_error:
            return False
        try:
            # Most kernels accumulate into memory or from it, which settles the matter at once.
            for operator in function.source.find(_COMPOUND_STORE, function.body):
                if operator.parent and b"[" in text(operator.parent):
                    return False
            self._no_data(function.body)
        except _Computes:
            return False
        return True

    def _no_data(self, node: Node) -> None:
        if self._index(node) is not None:
            raise _Computes

    def _index(self, node: Node) -> bytes | None:
        """Where its value was loaded from, unchanged, or None if it holds nothing loaded."""
        kind, parts = node.type, node.named_children
        if kind == "identifier":
            return self._loaded.get(text(node))
        if kind == "subscript_expression":
            self._no_data(parts[-1])
            return b"".join(text(parts[-1]).split())
        if kind == "pointer_expression":
            return (
                b"".join(text(parts[0]).partition(b"+")[2].split())
                if text(node).startswith(b"*")
                else self._index(parts[0])
            )
        if kind in ("init_declarator", "assignment_expression"):
            self._assign(parts[0], parts[-1], text(node.child_by_field_name("operator")) in (b"", b"="))
            return None
        if kind == "parenthesized_expression" or (kind == "cast_expression" and b"int" not in text(parts[0])):
            return self._index(parts[-1])
        if kind == "binary_expression" and re.fullmatch(
            rb"[*/]1(\.0*)?f?|[-+]0(\.0*)?f?", text(node.children[1]) + text(parts[-1])
        ):
            return self._index(parts[0])
        if kind == "call_expression":
            return self._call(parts[0], parts[-1])
        if kind.startswith("gnu_asm"):
            raise _Computes
        for part in parts:
            self._no_data(part)
        return None

    def _assign(self, target: Node, value: Node, plain: bool) -> None:
        source = self._index(value)
        if target.type in (*_READS, "field_expression"):
            if not plain or source is None or source != self._index(target):
                raise _Computes
        elif name_of(target) in self._loaded or (source is not None and not plain):
            raise _Computes
        elif source is not None:
            self._loaded[name_of(target)] = source

    def _call(self, function: Node, arguments: Node) -> bytes | None:
        name = name_of(function)
        if name in (b"__ldg", b"static_cast") and arguments.named_children and b"int" not in text(function):
            return self._index(arguments.named_children[0])
        if self._function.is_kernel and name not in _HARMLESS_CALLS:
            raise _Computes
        self._no_data(arguments)
        return None
