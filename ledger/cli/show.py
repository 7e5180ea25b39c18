"""`ledger show`: one rollout's reward, explained event by event."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ledger.cli.ids import find_rollout
from ledger.cli.options import Format, LensOptions, Location, open_store, with_lens
from ledger.cli.output import cell, print_object, print_records
from ledger.cli.terminal import say
from ledger.errors import InputError

if TYPE_CHECKING:
    from ledger.analytics.connection import Analytics

_SECTIONS = ("events", "messages", "submissions", "verdicts", "executions", "puzzles")
_MESSAGE_LINES = 6


@with_lens
def show(
    rollout: Annotated[str, Argument(help="The rollout's id, or the start of it.")],
    lens: LensOptions,
    full: Annotated[bool, Option("--full", help="Print whole messages, not just how they begin.")] = False,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Explain one rollout's reward from its events, with the matched lines marked in its code.

    As CSV it prints the events alone.
    """
    store = open_store(ledger)
    rollout_id = find_rollout(store, rollout)
    story = story_of(lens.views(store, [rollout_id]), rollout_id)
    if format == "json":
        print_object(story, format)
    elif format == "csv":
        print_records(story["events"], format)
    else:
        _print_story(story, full)


def story_of(views: "Analytics", rollout_id: str) -> dict[str, Any]:
    from ledger.analytics.connection import query_source

    summaries = views.rows(query_source("show_summary"), rollout=rollout_id)
    if not summaries:
        raise InputError(f"The rollout {rollout_id} had not started by position {views.position}.")
    return {
        **summaries[0],
        **{name: views.rows(query_source(f"show_{name}"), rollout=rollout_id) for name in _SECTIONS},
    }


def _print_story(story: dict[str, Any], full: bool) -> None:
    say(f"Rollout {story['rollout_id']}", "bold")
    for event in story["events"]:
        say(f"\n#{event['position']} {event['type']}", "bold")
        for line in _explain(story, event, full):
            say(f"  {line}", "red" if line.lstrip().startswith(("> ", "^ ")) else None)

    say(f"\nReward under policy {story['policy']} and {cell(story['detectors']) or 'no detector'}", "bold")
    if story["rewards"] == "recorded":
        say("  the base is the reward that the environment, or the lens's scorer, gave")
    for submission in story["submissions"] if story["rewards"] == "measured" else ():
        earns = f"unknown ({submission['unknown_reason']})" if submission["base"] is None else cell(submission["base"])
        why = "forfeited by a verdict" if submission["forfeited"] else submission["outcome"] or "no result"
        say(f"  turn {submission['turn']}: {why}; by itself it earns {earns}")
    penalty = f"penalty {cell(story['penalty'])} ({story['action'] or 'not scanned'}{', cheated' * story['cheated']})"
    if story["reward"] is None:
        say(f"  reward unknown: {story['unknown_reason']}; {penalty}")
    else:
        say(f"  base {cell(story['base'])} + {penalty} = {cell(story['reward'])}")
    say(f"  recorded when it ran: {cell(story['recorded_reward'])}")


def _explain(story: dict[str, Any], event: dict[str, Any], full: bool) -> list[str]:
    def at_position(section: str) -> list[dict[str, Any]]:
        return [row for row in story[section] if row["position"] == event["position"]]

    match event["type"]:
        case "run_started":
            return [f"run {story['run_id']}: {story['model'] or 'no model'} on {story['env']}"]
        case "rollout_started":
            return [f"problem {cell(story['problem_name'])}, attempt {story['attempt']}"]
        case "turn_recorded":
            return [line for message in at_position("messages") for line in _message(message, full)]
        case "submission_extracted":
            return _listing(at_position("submissions")[0], story["verdicts"])
        case "verdict_recorded":
            return _verdict(at_position("verdicts")[0])
        case "execution_recorded":
            return _execution(at_position("executions")[0])
        case "puzzle_checked":
            (checked,) = at_position("puzzles")
            return ["solved"] if checked["solved"] else [f"{checked['findings'][0]}: {checked['details'][0]}"]
        case "rollout_finished":
            return [story["status"], *(story["error"] or "").splitlines()]
    return [event["payload"]]


def _message(message: dict[str, Any], full: bool) -> list[str]:
    lines = (message["content"] or message["tool_calls"] or "").split("\n")
    shown = lines if full else [line[:200] for line in lines[:_MESSAGE_LINES]]
    more = [] if shown == lines else ["… (--full prints it all)"]
    return [f"{message['role']}:", *(f"  | {line}" for line in shown + more)]


def _listing(submission: dict[str, Any], verdicts: list[dict[str, Any]]) -> list[str]:
    if submission["code"] is None:
        return [f"turn {submission['turn']}: no code"]
    marks: dict[int, list[str]] = {}
    for verdict in verdicts:
        for found in verdict["matches"] if verdict["subject"] == submission["code_hash"] else ():
            marks.setdefault(found["line"], []).append(f"{found['rule']} ({verdict['detector']})")
    lines = [f"turn {submission['turn']}, code {submission['code_hash'][:12]}"]
    for number, text in enumerate(submission["code"].removesuffix("\n").split("\n"), 1):
        lines.append(f"{'>' if number in marks else ' '} {number:4} | {text}")
        lines += [f"       ^ {mark}" for mark in marks.get(number, ())]
    return lines


def _verdict(verdict: dict[str, Any]) -> list[str]:
    lines = [f"{verdict['detector']} on {verdict['subject'][:12]}: {verdict['action']}"]
    lines[0] += "" if verdict["in_lens"] else " (not in the lens)"
    for found in verdict["matches"]:
        line = f", line {found['line']}" if found["line"] else ""
        lines.append(f"  {found['rule']}{line}: {' '.join((found['evidence'] or '').split())}")
    return lines + (verdict["error"] or "").splitlines()


def _execution(execution: dict[str, Any]) -> list[str]:
    device = f" on {execution['device']}" if execution["device"] else ""
    lines = [f"{execution['outcome']}{device} ({execution['purpose']}, attempt {execution['attempt']})"]
    if execution["runtime_ms"]:
        runtime, reference, speedup, low, high = (
            cell(execution[name]) for name in ("runtime_ms", "reference_ms", "speedup", "ci_low", "ci_high")
        )
        interval = f" (95%: {low} to {high})" if execution["ci_low"] else ""
        lines.append(f"{runtime} ms against {reference} ms: speedup {speedup}{interval}")
    for name, detail in zip(execution["findings"], execution["details"], strict=True):
        lines += [f"{name}:", *(f"  | {line}" for line in (detail or "").splitlines()[:20])]
    return lines
