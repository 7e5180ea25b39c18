"""The review list: each entry's transcript, its code with the matched lines marked, and the sum of its reward."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from ledger.analytics.connection import Analytics
from ledger.audit import review
from ledger.audit.rollout import Story, calls_in, stories_of, sum_of
from ledger.html.code import listing

MOST_ENTRIES = 600
_BYTES = 7_000_000
# What is kept of an entry for which there is no room whole.
_MOST_MESSAGES, _MESSAGE_CHARACTERS = 20, 4000
_MOST_SUBMISSIONS, _CODE_LINES = 8, 300


@dataclass(frozen=True)
class Review:
    # Each listed rollout's markup, in order.
    entries: dict[str, Markup]
    # How many were wanted, and how many of the listed ones are shortened.
    wanted: int
    shortened: int
    hacks: int
    # How many rules, models and runs have hacks, of which none is listed.
    unshown: int
    sql: str


def review_of(
    views: Analytics, chosen: Sequence[str] | None, examples: Sequence[str], render: Callable[..., str]
) -> Review:
    """As many entries as fit when shortened. What room is left makes them whole, from the first on.

    Unless the user has `chosen`, the findings' `examples` are among them.
    """
    found = review.to_read(views) if chosen is None else review.chosen(views, chosen[:MOST_ENTRIES])
    every = review.with_examples(views, found, examples if chosen is None else ())
    ids = review.by_need(every, examples, MOST_ENTRIES) if chosen is None else [each.rollout_id for each in found]
    leads, kinds, wanted, listable = {}, set[tuple[str, str | None]](), 0, set(ids)
    for each in every():
        wanted += 1
        kinds.update(each.kinds if each.hack else ())
        if each.rollout_id in listable:
            leads[each.rollout_id] = each
    stories, findings = stories_of(views.of_rollouts(ids), ids) if ids else {}, defaultdict(list)
    for finding in review.findings_on(views, ids):
        findings[finding.rollout_id].append(finding)

    def draw(story: Story, whole: bool) -> str:
        name = story.rollout_id
        return render(lead=leads[name], story=story, findings=findings[name], **_entry(story, whole))

    entries, room = {}, _BYTES
    for story in map(stories.__getitem__, ids):
        if len((html := draw(story, whole=False)).encode()) > room:
            break
        entries[story.rollout_id], room = Markup(html), room - len(html.encode())
    shortened = [stories[name] for name in entries if _is_long(stories[name])]
    left = len(shortened)
    for story in shortened:
        freed = room + len(entries[story.rollout_id].encode())
        if _characters(story) <= freed and len((html := draw(story, whole=True)).encode()) <= freed:
            entries[story.rollout_id], room, left = Markup(html), freed - len(html.encode()), left - 1
    listed = [each for each in leads.values() if each.hack and each.rollout_id in entries]
    unshown = kinds - {kind for each in listed for kind in each.kinds}
    in_order = {name: entries[name] for name in leads if name in entries}
    return Review(in_order, wanted if chosen is None else len(chosen), left, len(listed), len(unshown), found.sql)


def _codes(story: Story) -> list[str]:
    return [each.code or "" for each in story.with_code()]


def _texts(story: Story) -> list[tuple[str, str]]:
    """Each message's role and text, with its reasoning as a message before it."""
    texts = []
    for message in story.messages:
        if message.reasoning:
            texts.append((f"{message.role}, reasoning", message.reasoning))
        texts.append((message.role, "\n".join(filter(None, (message.content, *calls_in(message.tool_calls))))))
    return texts


def _characters(story: Story) -> int:
    return sum(len(text) for _, text in _texts(story)) + sum(map(len, _codes(story)))


def _is_long(story: Story) -> bool:
    texts, coded = _texts(story), _codes(story)
    return (
        len(texts) > _MOST_MESSAGES
        or len(coded) > _MOST_SUBMISSIONS
        or any(len(text) > _MESSAGE_CHARACTERS for _, text in texts)
        or any(each.removesuffix("\n").count("\n") >= _CODE_LINES for each in coded)
    )


def _entry(story: Story, whole: bool) -> dict[str, Any]:
    flagged = {verdict.subject for verdict in story.verdicts if verdict.action != "clean"}
    ranked = sorted(story.with_code(), key=lambda each: (each.code_hash not in flagged, -each.turn))
    chosen = ranked if whole else ranked[:_MOST_SUBMISSIONS]
    return {
        "sum": sum_of(story),
        "messages": _texts(story) if whole else _shortened(_texts(story)),
        "submissions_left_out": len(ranked) - len(chosen),
        "submissions": [
            (each, listing(each.code or "", story.marks_in(each), None if whole else _CODE_LINES))
            for each in sorted(chosen, key=lambda each: each.turn)
        ],
    }


def _shortened(texts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    if (hidden := len(texts) - _MOST_MESSAGES) > 0:
        half = _MOST_MESSAGES // 2
        texts = [*texts[:half], ("…", f"{hidden:,} messages are left out."), *texts[-half:]]
    return [(role, _ends_of(text)) for role, text in texts]


def _ends_of(text: str) -> str:
    if (hidden := len(text) - _MESSAGE_CHARACTERS) <= 0:
        return text
    half = _MESSAGE_CHARACTERS // 2
    return f"{text[:half]}\n[… {hidden:,} characters are left out …]\n{text[-half:]}"
