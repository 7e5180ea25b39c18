"""The C++ and CUDA in a submission's strings, parsed with tree-sitter: its functions, and which call which."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from ledger.detectors.dataflow.v2.rules import words

_PROSE = {"comment", "string_content", "string_literal", "raw_string_content", "system_lib_string"}
_HOLDS_DEFINITIONS = words(
    "translation_unit namespace_definition declaration_list linkage_specification template_declaration preproc_if "
    "preproc_ifdef preproc_else preproc_elif struct_specifier class_specifier field_declaration_list ERROR"
)
_GLOBAL = re.compile(rb"__global__")
_WORD = re.compile(rb"\w+")
_EXPORT = re.compile(rb'\.(?:def|impl)\(\s*"(\w+)[^"]*"\s*,([^;]*)')


@cache
def _language() -> Language:
    return Language(tree_sitter_cuda.language())


def text(node: Node | None) -> bytes:
    return (node and node.text) or b""


def name_of(node: Node) -> bytes:
    """What a declarator declares or a call names, without its namespace or template arguments."""
    while inner := (
        node.child_by_field_name("declarator")
        or node.child_by_field_name("name")
        or node.child_by_field_name("field")
        or (node.named_children[-1] if node.type == "reference_declarator" and node.named_children else None)
    ):
        node = inner
    return text(node)


def within(node: Node, *kinds: str) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        if (node := waiting.pop()).type in kinds:
            yield node
        waiting += reversed(node.named_children)


class Source:
    """One string."""

    def __init__(self, code: str, literal: ast.expr) -> None:
        self.code, self.literal = code.encode(errors="replace"), literal

    @cached_property
    def root(self) -> Node:
        # Each comment that is never closed would send the lexer to the end and back.
        unclosed = self.code.find(b"/*", self.code.rfind(b"*/") + 1)
        code = self.code if unclosed < 0 else self.code[:unclosed] + self.code[unclosed:].replace(b"/*", b"  ")
        return Parser(_language()).parse(code).root_node

    def find(self, pattern: re.Pattern[bytes], inside: Node | None = None) -> Iterator[Node]:
        """The tokens that match, outside comments and strings. Far quicker than visiting every node."""
        start, end = (inside.start_byte, inside.end_byte) if inside else (0, len(self.code))
        for found in pattern.finditer(self.code, start, end):
            token = self.root.descendant_for_byte_range(found.start(), found.start() + 1)
            if token and token.type not in _PROSE:
                yield token

    def has(self, pattern: re.Pattern[bytes], inside: Node | None = None) -> bool:
        return next(self.find(pattern, inside), None) is not None

    def line(self, node: Node, lines: list[str]) -> int:
        """Its line in the submission. Escapes make a string's lines differ from the file's, so the text is sought."""
        first, last = self.literal.lineno, self.literal.end_lineno or self.literal.lineno
        row = self.code.count(b"\n", 0, node.start_byte)
        wanted = self.code.split(b"\n")[row].decode(errors="replace").strip()
        holding = [number for number in range(first, last + 1) if wanted in lines[number - 1]]
        return min(holding, key=lambda number: abs(number - first - row), default=min(first + row, last))


@dataclass(eq=False)
class Definition:
    """A function, or a macro."""

    name: bytes
    source: Source
    node: Node
    body: Node

    @cached_property
    def is_kernel(self) -> bool:
        return bool(_GLOBAL.search(self.source.code, self.node.start_byte, self.body.start_byte))

    @cached_property
    def parameters(self) -> list[bytes]:
        listed = next(within(self.node.child_by_field_name("declarator") or self.body, "parameter_list"), None)
        return [name_of(each) for each in listed.named_children if each.type != "comment"] if listed else []

    def has(self, pattern: re.Pattern[bytes]) -> bool:
        return self.source.has(pattern, self.body)


class Native:
    """All of a submission's sources as one program. Definitions that share a name all count."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources = sources
        self.definitions: dict[bytes, list[Definition]] = {}
        # Declarations outside any function, and the names of classes.
        self.declarations: list[Node] = []
        self.classes: set[bytes] = set()
        self._named: dict[Definition, list[Definition]] = {}
        for source in sources:
            self._collect(source, source.root)

    def _collect(self, source: Source, parent: Node) -> None:
        for node in parent.named_children:
            kind = node.type
            if kind in ("function_definition", "preproc_function_def", "preproc_def"):
                if body := node.child_by_field_name("body") or node.child_by_field_name("value"):
                    name = name_of(node)
                    self.definitions.setdefault(name, []).append(Definition(name, source, node, body))
            elif kind in ("declaration", "field_declaration"):
                self.declarations.append(node)
            elif kind in _HOLDS_DEFINITIONS:
                if kind.endswith("_specifier"):
                    self.classes.add(name_of(node))
                self._collect(source, node)

    def has(self, pattern: re.Pattern[bytes]) -> bool:
        return any(source.has(pattern) for source in self.sources)

    def exported(self, name: str) -> list[Definition]:
        """What Python runs when it calls this name."""
        wanted = name.encode(errors="replace")
        bound = [
            word
            for source in self.sources
            for found in _EXPORT.finditer(source.code)
            if found[1] == wanted
            for word in re.findall(rb"\w+", found[2])
        ]
        return [each for word in bound or [wanted] for each in self.definitions.get(word, ())]

    def named_in(self, source: Source, node: Node) -> list[Definition]:
        found = []
        for word in self.definitions.keys() & set(_WORD.findall(source.code, node.start_byte, node.end_byte)):
            at = node.start_byte
            while (at := source.code.find(word, at, node.end_byte)) >= 0:
                token = source.root.descendant_for_byte_range(at, at := at + len(word))
                if token and token.type not in _PROSE and (text(token) == word or token.type == "preproc_arg"):
                    found += self.definitions[word]
                    break
        return sorted(found, key=lambda each: each.name)

    def reached(self, entries: list[Definition]) -> list[Definition]:
        """These and all that they name, as far as the kernels."""
        seen = list(dict.fromkeys(entries))
        for each in seen:
            if each not in self._named:
                self._named[each] = [] if each.is_kernel else self.named_in(each.source, each.body)
            seen += [named for named in self._named[each] if named not in seen]
        return seen
