"""The review list: each entry's transcript, its code with the matched lines marked, and the sum of its reward."""

from typing import Any

from ledger.analytics.connection import Analytics
from ledger.report.listing import listing
from ledger.report.sections import sql_of
from ledger.stories import calls_in, marks_in, stories_of, sum_of

MOST_ENTRIES = 200
_MOST_MESSAGES, _MESSAGE_CHARACTERS = 20, 4000
_MOST_SUBMISSIONS, _CODE_LINES = 8, 300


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
                "lines": list(listing(each["code"], marks_in(story, each), _CODE_LINES)),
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
