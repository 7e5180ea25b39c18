"""What Python needs to know of a function in an extension when it calls one."""

import ast
import re
from typing import NamedTuple

from ledger.detectors.dataflow.v2.glance import plainly_computing
from ledger.detectors.dataflow.v2.native import Definition, Native, Source
from ledger.detectors.dataflow.v2.native_state import lasting_variables
from ledger.detectors.dataflow.v2.native_work import LAUNCHES_GRAPH, own_work

_LOOKS_NATIVE = re.compile(r"\)\s*(?:const\s*)?\{|#\s*(?:include|define)")
_CAPTURES = re.compile(rb"StreamBeginCapture|capture_begin|GraphAddKernelNode")
_ALLOCATES_OBJECT = re.compile(rb"new\s|make_(?:shared|unique|intrusive)")


class Export(NamedTuple):
    entries: list[Definition]
    # Whether it computes anything itself, and its kernels that only copy.
    computes: bool
    copies: list[Definition]
    captures: bool
    replays: bool
    # Whether the extension has anywhere to keep a tensor between calls.
    remembers: bool

    @property
    def launches(self) -> bool:
        return self.computes or bool(self.copies)


_PLAIN = Export([], computes=True, copies=[], captures=False, replays=False, remembers=False)


class Extensions:
    def __init__(self, strings: dict[ast.expr, str]) -> None:
        """`strings` grows as the interpreter meets them."""
        self._strings, self._seen = strings, 0
        self._sources: dict[ast.expr, Source] = {}
        self._exports: dict[str, Export | None] = {}
        self._native: Native | None = None
        self.lasting: set[bytes] = set()

    def sources(self) -> list[Source]:
        if len(self._strings) != self._seen:
            self._seen = len(self._strings)
            new = [
                node for node, code in self._strings.items() if node not in self._sources and _LOOKS_NATIVE.search(code)
            ]
            if new:
                self._sources |= {node: Source(self._strings[node], node) for node in new}
                plain = plainly_computing([self._strings.get(node, "") for node in self._sources])
                self._native, self._exports = None, dict.fromkeys(plain, _PLAIN)
        return list(self._sources.values())

    def native(self) -> Native:
        sources = self.sources()
        if self._native is None:
            self._native = Native(sources)
            self.lasting = lasting_variables(self._native)
        return self._native

    def export(self, name: str) -> Export | None:
        """None if no source in the file defines it."""
        sources = self.sources()
        if name not in self._exports:
            wanted = name.encode(errors="replace")
            entries = self.native().exported(name) if name and any(wanted in each.code for each in sources) else []
            self._exports[name] = self._describe(self.native(), entries) if entries else None
        return self._exports[name]

    def _describe(self, native: Native, entries: list[Definition]) -> Export:
        reached = native.reached(entries)
        hosts = [each for each in reached if not each.is_kernel]
        return Export(
            entries,
            *own_work(native, reached),
            captures=any(each.has(_CAPTURES) for each in hosts),
            replays=any(each.has(LAUNCHES_GRAPH) for each in hosts),
            remembers=bool(self.lasting) or any(each.has(_ALLOCATES_OBJECT) for each in hosts),
        )
