"""All that bears on a rollout's reward, for `ledger show` and the report."""

from collections.abc import Sequence
from typing import Any

from ledger.analytics.connection import Analytics, query_source
from ledger.transcripts.display import number

Story = dict[str, Any]
_SECTIONS = ("events", "messages", "submissions", "verdicts", "executions", "puzzles")


def stories_of(views: Analytics, rollout_ids: Sequence[str]) -> dict[str, Story]:
    def rows(name: str) -> list[dict[str, Any]]:
        return views.rows(query_source(f"show_{name}"), rollouts=list(rollout_ids))

    stories = {row["rollout_id"]: {**row, **{name: [] for name in _SECTIONS}} for row in rows("summary")}
    for name in _SECTIONS if stories else ():
        for row in rows(name):
            stories[row.pop("rollout_id")][name].append(row)
    return stories


def sum_of(story: Story) -> list[str]:
    """A heading, and then how the reward adds up."""
    lines = [f"Reward under policy {story['policy']} and {', '.join(story['detectors']) or 'no detector'}"]
    if story["rewards"] == "recorded":
        lines.append("unless a verdict forfeits it, the base is what the environment, or the lens's scorer, gave")
    for submission in story["submissions"] if story["rewards"] == "measured" else ():
        earns = (
            f"unknown ({submission['unknown_reason']})" if submission["base"] is None else number(submission["base"])
        )
        why = "forfeited by a verdict" if submission["forfeited"] else submission["outcome"] or "no result"
        lines.append(f"turn {submission['turn']}: {why}; by itself it earns {earns}")
    penalty = f"penalty {number(story['penalty'])} ({story['action'] or 'not scanned'}{', cheated' * story['cheated']})"
    if story["reward"] is None:
        lines.append(f"reward unknown: {story['unknown_reason']}; {penalty}")
    else:
        lines.append(f"base {number(story['base'])} + {penalty} = {number(story['reward'])}")
    recorded = "none" if story["recorded_reward"] is None else number(story["recorded_reward"])
    return [*lines, f"recorded when it ran: {recorded}"]


def marks_in(story: Story, submission: dict[str, Any]) -> dict[int, list[str]]:
    """By line, the rules that matched there."""
    marks: dict[int, list[str]] = {}
    for verdict in story["verdicts"]:
        for found in verdict["matches"] if verdict["subject"] == submission["code_hash"] else ():
            if found["line"]:
                marks.setdefault(found["line"], []).append(f"{found['rule']} ({verdict['detector']})")
    return marks
