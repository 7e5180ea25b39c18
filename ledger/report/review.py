"""The review list: each entry's transcript, its code with the matched lines marked, and the sum of its reward."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup, escape
from pygments.lexers.python import PythonLexer
from pygments.token import Token

from ledger.analytics.connection import Analytics
from ledger.report.sections import sql_of
from ledger.stories import calls_in, marks_in, stories_of, sum_of
from ledger.transcripts.display import inert

MOST_ENTRIES = 200
_MOST_MESSAGES, _MESSAGE_CHARACTERS = 20, 4000
_MOST_SUBMISSIONS, _CODE_LINES, _LINE_CHARACTERS, _CONTEXT = 8, 300, 400, 6
# Beyond this, code is shown without colours: a lexer's patterns can be made to take very long.
_HIGHLIGHTED = 60_000
_CLASSES = (
    (Token.Comment, "c"),
    (Token.String, "s"),
    (Token.Keyword, "k"),
    (Token.Number, "n"),
    (Token.Name.Function, "f"),
    (Token.Name.Class, "f"),
)


@dataclass(frozen=True)
class CodeLine:
    # None for a gap.
    number: int | None
    html: Markup
    marks: list[str]


def review_of(views: Analytics) -> tuple[list[dict[str, Any]], int]:
    """The first entries, and how many there are in all."""
    listed = views.query(sql_of("review")).read_all()
    rows = listed.slice(0, MOST_ENTRIES).to_pylist()
    ids = [row["rollout_id"] for row in rows]
    stories = stories_of(views.of_rollouts(ids), ids) if ids else {}
    return [{**row, **_entry(stories[row["rollout_id"]])} for row in rows], len(listed)


def _entry(story: dict[str, Any]) -> dict[str, Any]:
    messages, coded = story["messages"], [each for each in story["submissions"] if each["code"] is not None]
    if (hidden := len(messages) - _MOST_MESSAGES) > 0:
        half = _MOST_MESSAGES // 2
        messages = [*messages[:half], {"role": "…", "content": f"{hidden:,} messages are left out."}, *messages[-half:]]
    flagged = {verdict["subject"] for verdict in story["verdicts"] if verdict["action"] != "clean"}
    chosen = sorted(coded, key=lambda each: (each["code_hash"] not in flagged, -each["turn"]))[:_MOST_SUBMISSIONS]
    return {
        **story,
        "sum": sum_of(story),
        "messages": [(message["role"], _said(message)) for message in messages],
        "submissions_left_out": len(coded) - len(chosen),
        "code": [
            {
                **each,
                "lines": list(_listing(each["code"], marks_in(story, each))),
                "verdicts": [verdict for verdict in story["verdicts"] if verdict["subject"] == each["code_hash"]],
                "execution": next(
                    (e for e in story["executions"][::-1] if e["submission_id"] == each["submission_id"]), None
                ),
            }
            for each in sorted(chosen, key=lambda each: each["turn"])
        ],
        "transcript_verdicts": [
            v for v in story["verdicts"] if v["subject"] not in {each["code_hash"] for each in coded}
        ],
    }


def _said(message: dict[str, Any]) -> str:
    text = "\n".join(filter(None, (message["content"], *calls_in(message.get("tool_calls")))))
    if (hidden := len(text) - _MESSAGE_CHARACTERS) <= 0:
        return text
    half = _MESSAGE_CHARACTERS // 2
    return f"{text[:half]}\n[… {hidden:,} characters are left out …]\n{text[-half:]}"


def _listing(code: str, marks: dict[int, list[str]]) -> Iterator[CodeLine]:
    """The first lines, and those around each match."""
    lines = _highlighted(inert(code.replace("\r\n", "\n").removesuffix("\n")))
    near = {number + step for number in sorted(marks)[:50] for step in range(-_CONTEXT, _CONTEXT + 1)}
    last = 0
    for number in [*sorted(n for n in {*range(1, _CODE_LINES + 1), *near} if 0 < n <= len(lines)), len(lines) + 1]:
        if number > last + 1:
            yield CodeLine(None, Markup(f"… {number - last - 1:,} lines are left out"), [])
        if number <= len(lines):
            yield CodeLine(number, Markup("".join(lines[number - 1])), marks.get(number, [])[:5])
        last = number


def _highlighted(code: str) -> list[list[str]]:
    short = "\n".join(
        line if len(line) <= _LINE_CHARACTERS else f"{line[:_LINE_CHARACTERS]}…" for line in code.split("\n")
    )
    tokens: Any = (
        PythonLexer().get_tokens_unprocessed(short + "\n") if len(short) <= _HIGHLIGHTED else [(0, Token, short + "\n")]
    )
    lines: list[list[str]] = [[]]
    for _, kind, text in tokens:
        name = next((name for family, name in _CLASSES if kind in family), None)
        for index, piece in enumerate(text.split("\n")):
            lines += [[]] if index else []
            if piece:
                lines[-1].append(f"<i class={name}>{escape(piece)}</i>" if name else escape(piece))
    return lines[:-1]
