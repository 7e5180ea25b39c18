"""The solution in a reply, as a whole program."""

import ast
import re
import textwrap
import warnings

from gpu_puzzles_modal.puzzle import MARKER, Puzzle
from ledger.transcripts.code import code_blocks

_DEFINES_CALL = re.compile(r"^[ \t]*+def[ \t]++call\b", re.MULTILINE)
_WRITES_OUTPUT = re.compile(
    r"^[^#\n]*?(?:\bout[ \t]*+\[[^#\n=]{0,200}=(?!=)|\.atomic\.\w++\([ \t]*+out\b)", re.MULTILINE
)
_IMPORT = re.compile(r"(?:import|from)[ \t]")
_KERNELS_IMPORT = re.compile(r"(?:import|from)[ \t]++(?:math|numba|numpy)\b(?!.*__)")


def solution_in(reply: str) -> str | None:
    """The last code block that defines `call`, or is a body that writes `out`."""
    blocks = reversed(code_blocks(reply))
    return next((block for block in blocks if _DEFINES_CALL.search(block) or _WRITES_OUTPUT.search(block)), None)


def program(solution: str, puzzle: Puzzle) -> str:
    """A whole function as it is, or a body put in the template's place for it."""
    if _DEFINES_CALL.search(solution):
        # It may be indented for its place inside the template's outer function.
        return textwrap.dedent(solution)
    lines = solution.strip("\n").split("\n")
    # A body may be indented for its place, under imports that are not.
    imports = [line for line in lines if _KERNELS_IMPORT.match(line)]
    # A body has no host code, so any other import stays in the kernel, and is refused there.
    others = [line + "\n" for line in lines if _IMPORT.match(line) and not _KERNELS_IMPORT.match(line)]
    body = "".join(others) + textwrap.dedent("\n".join(line for line in lines if not _IMPORT.match(line)))
    indented = MARKER.sub(lambda marker: textwrap.indent(body, marker[1]), puzzle.template, count=1)
    # Or it takes the marker's own place, so that only its first line lacks the indentation.
    pasted = MARKER.sub(lambda marker: marker[1] + body, puzzle.template, count=1)
    return "\n".join(
        [*imports, pasted if _indentation_fails(indented) and not _indentation_fails(pasted) else indented]
    )


def _indentation_fails(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return isinstance(error, IndentationError)
    return False
