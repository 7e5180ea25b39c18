"""The code in a reply.

Not a Markdown parser: models open a fence after prose, close one at the end of a line of code or with a tag, run out
of tokens before closing it at all, spread one program over several blocks, and leave the fences out.
"""

import re
import textwrap
from collections import deque

from ledger.transcripts.programs import code_in_prose, with_helpers, without_text

_OPENS = re.compile(r"(`{3,}+|~{3,}+)[^`]{0,80}$")
_OPENS_AFTER_PROSE = re.compile(r"(?<!`)(`{3,}+)[\w+#.-]{0,30}$")
_DEFINES_MODEL = re.compile(r"^[ \t]*+(?:(?:class|def)[ \t]++ModelNew\b|ModelNew[ \t]*+=(?!=))", re.MULTILINE)
# Stricter, because a sentence can start with "class ModelNew".
_DEFINES_IN_PROSE = re.compile(r"^([ \t]*+)(?:(?:class|def)[ \t]++ModelNew ?[(:]|ModelNew[ \t]*+=(?!=))", re.MULTILINE)
_TAG = r"[A-Za-z_][\w-]{0,30}+"
_CLOSING_TAG = re.compile(rf"</{_TAG}>|<\|{_TAG}\|>|\[/[A-Z]{{1,20}}\]")
_OPENING_TAG = re.compile(rf"[ \t]*+(?:(?:<{_TAG}(?: [^<>\n]{{0,80}})?>|\[(?:CODE|PYTHON)\])[ \t]*+)++")
_PYTHON = re.compile(r"\s*+(?:py\w*+|triton|cuda|cpp|c\+\+)?(?:\s|$)", re.IGNORECASE)
# Telling whether a mark is inside a string means reading the block again.
_MOST_MARKS = 20


def kernel_in(reply: str) -> str | None:
    """The last code that defines `ModelNew`, with the other blocks that it needs. Fenced code is preferred."""
    if "ModelNew" not in reply:
        return None
    pieces = _pieces(reply)
    blocks = [text for text, fenced in pieces if fenced]
    defines = defines_model
    if not any(map(defines, blocks)):
        blocks = [block for text, fenced in pieces for block in ([text] if fenced else _unfenced(text))]
        defines = _defines_in_prose
    main = next((index for index in reversed(range(len(blocks))) if defines(blocks[index])), None)
    return None if main is None else with_helpers(blocks, main, "ModelNew")


def defines_model(code: str) -> bool:
    return bool(_DEFINES_MODEL.search(code))


def _defines_in_prose(code: str) -> bool:
    return bool(_DEFINES_IN_PROSE.search(code))


def code_blocks(reply: str) -> list[str]:
    """Every fenced block outside `<think>`, whatever its tag."""
    return [text for text, fenced in _pieces(reply) if fenced]


def _pieces(reply: str) -> list[tuple[str, bool]]:
    """The blocks and the prose between them, each with whether it was fenced."""
    pieces: list[tuple[str, bool]] = []
    lines, prose = deque(re.split(r"\r\n|\r|\n", reply)), list[str]()
    thinking = False
    while lines:
        visible, line = "", lines.popleft()
        for piece in re.split(r"(</?think>)", line) if "think>" in line else (line,):
            if piece == "</think>" and not thinking:
                # The chat template opened it, so all that came before was thought.
                pieces, prose, visible = [], [], ""
            if piece in ("<think>", "</think>"):
                thinking = piece == "<think>"
            elif not thinking:
                visible += piece
        if thinking:
            continue
        if opener := _OPENS.match(visible.strip()) or _OPENS_AFTER_PROSE.search(visible.rstrip()):
            python = bool(_PYTHON.match(opener.string, opener.end(1)))
            block = _block(lines, opener[1], _indent(visible), python)
            if block is None:
                pieces.clear()
            else:
                pieces += [("\n".join(prose), False), (block, True)]
            prose = []
        else:
            prose.append(visible)
    return [*pieces, ("\n".join(prose), False)]


def _block(lines: deque[str], fence: str, indent: int, python: bool) -> str | None:
    """The rest of a block; None if it turns out to have been left open inside a thought."""
    body, marks = list[str](), 0
    if python and lines and (tag := _OPENING_TAG.match(lines[0])) and re.search("code|python|answer", tag[0], re.I):
        lines[0] = lines[0][tag.end() :]
    while lines:
        line = lines.popleft()
        bare, closed = line.strip(), False
        if bare == "</think>":
            return None
        if bare.startswith(fence):
            # A fence indented further is inside a docstring.
            if _indent(line) < indent + 4 and (bare.lstrip(fence[0])[:1] in ("", " ", "<")):
                break
        elif fence[0] == "`" and bare.endswith(fence) and bare.count("`") == len(fence) and "#" not in bare:
            line, closed = line.rstrip().removesuffix(fence), True
        body.append(line[min(indent, _indent(line)) :])
        if python and marks < _MOST_MARKS and (bare.startswith(fence) or _CLOSING_TAG.search(bare)):
            marks += 1
            code = without_text("\n".join(body))
            unquoted = code.rpartition("\n")[2]
            if unquoted.startswith(fence):
                # The next block opens, and this one was never closed.
                body.pop()
                lines.appendleft(line)
                break
            # A block that opened the tag itself is markup.
            if (tag := _CLOSING_TAG.search(unquoted)) and f"<{tag[0][2:-1]}" not in code:
                body[-1] = body[-1][: tag.start()].rstrip()
                _skip_fence(lines, "" if closed else fence)
                break
        if closed:
            break
    return _tidy("\n".join(body))


def _skip_fence(lines: deque[str], fence: str) -> None:
    """One that closes a block which a tag has closed already."""
    while fence and lines and not _CLOSING_TAG.sub("", lines[0]).strip():
        lines.popleft()
    if fence and lines and lines[0].strip() == fence:
        lines.popleft()


def _unfenced(text: str) -> list[str]:
    if "ModelNew" not in text:
        return []
    # Tags stand for fences, and become a line of prose.
    lines = list[str]()
    for line, bare in zip(text.split("\n"), without_text(text).split("\n"), strict=True):
        start = opening.end() if (opening := _OPENING_TAG.match(bare)) else 0
        end = closing.start() if (closing := _CLOSING_TAG.search(bare, start)) else len(line)
        lines += ["<>"] * bool(opening) + [line[start:end]] + ["<>"] * bool(closing)
    if not (definition := _DEFINES_IN_PROSE.search(text := "\n".join(lines))):
        return []
    return [_tidy(code) for code in code_in_prose(text, len(definition[1]))]


def _tidy(code: str) -> str:
    code = code.strip("\n") + "\n"
    return textwrap.dedent(code) if code[0] in " \t" else code


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
