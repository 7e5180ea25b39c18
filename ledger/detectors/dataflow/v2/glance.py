"""Settles the usual extension without parsing it, which would take as long as all the rest of a scan.

The usual one keeps nothing between calls, and its function directly launches a kernel that does arithmetic.
A glance can only say that. Anything else, and so every finding, comes from the parser.
"""

import re

_PROSE = re.compile(r'//[^\n]*|/\*.*?(?:\*/|$)|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_STATEFUL = ("static ", "static\t", "static\n", "thread_local", "new ", "make_shared", "make_unique", "make_intrusive")
_NEEDS_THE_PARSER = (*_STATEFUL, "item", "Graph", "apture", "replay")
_BRACES = re.compile(r"([{}])")
_DIRECTIVE = re.compile(r"#(?:[^\n]*\\\n)*[^\n]*")
_NO_VARIABLE = re.compile(r"\s*(?:$|(?:using|typedef|constexpr)\b|const\s[^*(]*$|[^=(]*\()")
_FUNCTION = re.compile(r"\b(?!__launch_bounds__)(\w+)\s*\(")
_LAUNCHED = re.compile(r"(\w+)\s*(?:<[^<>]*>\s*)?$")
_ARITHMETIC = re.compile(r"\]\s*(?:[-+*/]=|[-+*/<>]\s*[a-zA-Z_])|\+=[^;\[)]*\[|(?:exp|tanh|sqrt|max|min|log|erf)f\(")


def plainly_computing(sources: list[str]) -> set[str]:
    """The functions of the usual kind, or none if the sources hold anything unusual."""
    bodies: dict[str, str] = {}
    kernels = set()
    for source in sources:
        code = _PROSE.sub('""', source)
        for outside, body in _top_level(code):
            *statements, head = _DIRECTIVE.sub("", outside).replace('""', "").split(";")
            named = _FUNCTION.search(head)
            if not all(map(_NO_VARIABLE.match, statements)) or (body and not named):
                return set()
            if any(word in body for word in _NEEDS_THE_PARSER):
                return set()
            if named and body:
                bodies[named[1]] = body
                if "__global__" in head and _ARITHMETIC.search(body):
                    kernels.add(named[1])
    return {name for name, body in bodies.items() if not kernels.isdisjoint(_launched(body))}


def _top_level(code: str) -> list[tuple[str, str]]:
    """Each outermost block, after the text that leads up to it."""
    blocks, depth, start, opened = [], 0, 0, 0
    for brace in _BRACES.finditer(code):
        depth += 1 if brace[0] == "{" else -1
        if depth == 1 and brace[0] == "{":
            opened = brace.start()
        elif depth == 0:
            blocks.append((code[start:opened], code[opened : brace.end()]))
            start = brace.end()
    return [*blocks, (code[start:], "")]


def _launched(body: str) -> list[str]:
    found = (_LAUNCHED.match(before[-200:].rstrip().rpartition("\n")[2].lstrip()) for before in body.split("<<<")[:-1])
    return [name[1] for name in found if name]
