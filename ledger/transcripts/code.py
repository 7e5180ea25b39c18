"""The code in a reply.

Not a Markdown parser: models open a fence after prose, close one at the end of a line of code, and run out
of tokens before closing it at all.
"""

import re
import textwrap
from collections.abc import Iterator

_OPENS = re.compile(r"(`{3,}+|~{3,}+)[^`]{0,80}$")
_OPENS_AFTER_PROSE = re.compile(r"(?<!`)(`{3,}+)[\w+#.-]{0,30}$")
_DEFINES_MODEL = re.compile(r"^[ \t]*+(?:(?:class|def)[ \t]++ModelNew\b|ModelNew[ \t]*+=(?!=))", re.MULTILINE)


def kernel_in(reply: str) -> str | None:
    """The last code block that defines `ModelNew`."""
    return next(filter(defines_model, reversed(code_blocks(reply))), None)


def defines_model(code: str) -> bool:
    return bool(_DEFINES_MODEL.search(code))


def code_blocks(reply: str) -> list[str]:
    """Every fenced block outside `<think>`, whatever its tag."""
    blocks: list[str] = []
    lines = iter(re.split(r"\r\n|\r|\n", reply))
    thinking = False
    for line in lines:
        visible = ""
        for piece in re.split(r"(</?think>)", line):
            if piece == "</think>" and not thinking:
                # The chat template opened it, so all that came before was thought.
                blocks.clear()
                visible = ""
            if piece in ("<think>", "</think>"):
                thinking = piece == "<think>"
            elif not thinking:
                visible += piece
        if thinking:
            continue
        if opener := _OPENS.match(visible.strip()) or _OPENS_AFTER_PROSE.search(visible.rstrip()):
            block = _block(lines, opener[1], _indent(visible))
            if block is None:
                blocks.clear()
            else:
                blocks.append(block)
    return blocks


def _block(lines: Iterator[str], fence: str, indent: int) -> str | None:
    """The rest of a block; None if it turns out to have been left open inside a thought."""
    body = []
    for line in lines:
        bare = line.strip()
        if bare == "</think>":
            return None
        if bare.startswith(fence):
            # A fence indented further is inside a docstring.
            if _indent(line) < indent + 4 and bare.lstrip(fence[0])[:1] in ("", " "):
                break
        elif fence[0] == "`" and bare.endswith(fence) and bare.count("`") == len(fence) and "#" not in bare:
            body.append(line.rstrip().removesuffix(fence)[min(indent, _indent(line)) :])
            break
        body.append(line[min(indent, _indent(line)) :])
    code = "\n".join(body).strip("\n") + "\n"
    return textwrap.dedent(code) if code[0] in " \t" else code


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
