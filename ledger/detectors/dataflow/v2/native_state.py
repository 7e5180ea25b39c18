"""What C++ keeps between calls or changes for the whole process, and what it branches on."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from ledger.detectors.dataflow.v2 import rules
from ledger.detectors.dataflow.v2.native import Definition, Native, Source, name_of, text, within
from ledger.detectors.dataflow.v2.native_work import LAUNCHES, LAUNCHES_GRAPH

Finding = tuple[str, Source, Node]

_PINS = re.compile(rules.PINS_L2.encode() + rb"|(?<=access_property::)persisting")
_UNPINS = re.compile(rb"CtxResetPersistingL2Cache")
_NUMERICS = re.compile(rb"set(?:AllowTF32Cu|Allow[BF]+P?16|Float32(?:Matmul)?Precision|FlushDenormal|_default_dtype)")
_STATIC = re.compile(rb"static\s|thread_local\s")
_ITEM = re.compile(rb"item\s*(?:<[^<>]*>\s*)?\(")
_SHAPE_ONLY = re.compile(
    rb"sizes?|strides?|numel|dim|options|device|dtype|scalar_type|nbytes|get_device|is_\w+|\w+_like|new_\w+"
)
_LIBRARY_WORK = re.compile(
    rb"(?:torch|at)::(?!empty|zeros|ones|full|cuda|Tensor|from_blob)|cudaMemcpy|cublas\w*[gG]emm|cublasLtMatmul$"
    rb"|cudnn\w*Forward$"
)


def process_wide(sources: list[Source]) -> Iterator[Finding]:
    for source in sources:
        if b"ersisting" in source.code or b"PERSISTING" in source.code:
            released = max((token.start_byte for token in source.find(_UNPINS)), default=0)
            yield from [("PINS_L2", source, pin) for pin in source.find(_PINS) if pin.start_byte > released][:1]
        # Setting it twice is setting it and putting it back.
        settings = list(source.find(_NUMERICS))
        names = [text(token) for token in settings]
        yield from (("CHANGES_NUMERICS", source, token) for token in settings if names.count(text(token)) == 1)


def lasting_variables(native: Native) -> set[bytes]:
    """Those that outlive a call and can change: static, outside any function, or a class's."""
    declarations = [*native.declarations]
    for source in native.sources:
        for keyword in source.find(_STATIC):
            declaration = keyword.parent and keyword.parent.parent
            if declaration and declaration.type == "declaration":
                declarations.append(declaration)
    return {
        name_of(declarator)
        for declaration in declarations
        for declarator in declaration.children_by_field_name("declarator")
        if not _is_constant(declaration, declarator) and not _is_prototype(declaration, declarator)
    }


def _is_constant(declaration: Node, declarator: Node) -> bool:
    qualifiers = {text(child) for child in declaration.children if child.type == "type_qualifier"}
    fixed = b"const" in qualifiers and b"*" not in text(declarator) and b"(" not in text(declarator)
    return fixed or b"constexpr" in qualifiers


def _is_prototype(declaration: Node, declarator: Node) -> bool:
    in_function = declaration.parent is not None and declaration.parent.type == "compound_statement"
    return not in_function and declarator.type != "init_declarator" and b"(" in text(declarator)


def branches(native: Native, entry: Definition, inputs: set[bytes], lasting: set[bytes]) -> Iterator[Finding]:
    """Follows the parameters named in `inputs` through `entry` and the host functions that it calls."""
    if not lasting and not native.has(_ITEM):
        return
    waiting, seen = [(entry, inputs)], {entry}
    while waiting:
        flow = _Flow(native, *waiting.pop(), lasting)
        yield from flow.findings()
        for callee, given in flow.callees():
            if callee not in seen:
                seen.add(callee)
                waiting.append((callee, given))


def _names(node: Node | None) -> set[bytes]:
    """The variables whose values, and not just whose shapes, an expression uses."""
    found, waiting = set(), [node] if node else []
    while waiting:
        node = waiting.pop()
        if node.type == "identifier":
            found.add(text(node))
        elif node.type != "call_expression" or not _SHAPE_ONLY.fullmatch(name_of(node.named_children[0])):
            waiting += node.named_children
    return found


class _Flow:
    def __init__(self, native: Native, function: Definition, inputs: set[bytes], lasting: set[bytes]) -> None:
        self._native, self._function, self._lasting = native, function, lasting - set(function.parameters)
        # Variables that depend on the input's values, on earlier calls, and on a number read out of the input.
        self._data, self._history, self._numbers = set(inputs), set(self._lasting), set[bytes]()
        self._assignments = list(within(function.body, "init_declarator", "assignment_expression"))
        for assignment in self._assignments:
            target, value = name_of(assignment.named_children[0]), assignment.named_children[-1]
            used = _names(value)
            if used & self._history:
                self._history.add(target)
            if used & self._data and target not in self._lasting:
                self._data.add(target)
            if self._reads_a_number(value):
                self._numbers.add(target)

    def callees(self) -> Iterator[tuple[Definition, set[bytes]]]:
        for call in within(self._function.body, "call_expression"):
            for callee in self._native.definitions.get(name_of(call.named_children[0]), ()):
                given = zip(callee.parameters, call.named_children[-1].named_children, strict=False)
                if not callee.is_kernel and (inputs := {name for name, value in given if _names(value) & self._data}):
                    yield callee, inputs

    def findings(self) -> Iterator[Finding]:
        function, source = self._function, self._function.source
        replays = any(each.has(LAUNCHES_GRAPH) for each in self._native.reached([function]))
        for assignment in self._assignments:
            initialised_once = assignment.type == "init_declarator" and _STATIC.match(text(assignment.parent))
            if initialised_once and self._computes(assignment) and not replays:
                yield "STATIC_STATE", source, assignment
        for branch in within(function.body, "if_statement", "conditional_expression"):
            test = branch.child_by_field_name("condition")
            arms = [branch.child_by_field_name(field) for field in ("consequence", "alternative")]
            assert test
            if self._reads_a_number(test) and re.search(rb"[<>]|==", _ITEM.sub(b"", text(test))):
                if any(arm and (self._work(arm) or any(within(arm, "return_statement"))) for arm in arms):
                    yield "MAGNITUDE_BRANCH", source, branch
            elif self._asks_history(test) and not replays and self._skips_work(branch, arms):
                yield "STATIC_STATE", source, branch

    def _asks_history(self, test: Node) -> bool:
        return any(text(name) in self._history for name in within(test, "identifier"))

    def _reads_a_number(self, node: Node) -> bool:
        used = _names(node)
        return bool(used & self._numbers or (used & self._data and self._function.source.has(_ITEM, node)))

    def _skips_work(self, branch: Node, arms: list[Node | None]) -> bool:
        done = [self._work(arm) if arm else [] for arm in arms]
        returns = [bool(arm and any(within(arm, "return_statement"))) for arm in arms]
        later = [work for work in self._work(self._function.body) if work.start_byte >= branch.end_byte]
        if any(ends and not work for ends, work in zip(returns, done, strict=True)):
            return bool(later or any(done))
        # Work that is done again after the branch was a warm-up, and an arm that returns has an alternative there.
        only_once = {text(work) for work in done[0] + done[1]} - {text(work) for work in later}
        return bool(only_once) and not all(done) and not (any(returns) and later)

    def _work(self, node: Node) -> list[Node]:
        """The computations on the input inside it."""
        return [
            each
            for each in within(node, "call_expression", "assignment_expression")
            if (self._is_work(each) if each.type == "call_expression" else self._keeps_a_result(each))
        ]

    def _is_work(self, call: Node) -> bool:
        callee = call.named_children[0]
        reached = self._native.reached(self._native.definitions.get(name_of(callee), []))
        works = (
            self._function.source.has(LAUNCHES, call)
            or _LIBRARY_WORK.match(text(callee))
            or any(each.is_kernel or b"[" in text(each.body) or each.has(_LIBRARY_WORK) for each in reached)
        )
        return bool(works and _names(call) & self._data)

    def _keeps_a_result(self, assignment: Node) -> bool:
        target = assignment.named_children[0]
        stores = target.type == "subscript_expression" or _names(target) & self._lasting
        return bool(stores) and self._computes(assignment)

    def _computes(self, assignment: Node) -> bool:
        """An input's address, or the input itself, stays live and is not a result."""
        value = assignment.named_children[-1]
        if any(map(self._is_work, within(value, "call_expression"))):
            return True
        is_handle = value.type in ("identifier", "cast_expression") or re.search(rb"data_ptr|_cast<", text(value))
        return not is_handle and bool(_names(value) & self._data)
