"""Which rollouts meet some filters, and in what order. docs/view.md defines the filters."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, fields

import duckdb
import pyarrow as pa

from ledger.analytics.connection import Analytics
from ledger.audit import reviewers, search
from ledger.audit.records import Record, ask, built, queries_beside
from ledger.audit.sql import among, literal, pasteable, same
from ledger.errors import InputError

SQL = queries_beside(__file__)
CONDITION_SECONDS, SEARCH_SECONDS = 10.0, 60.0
KNOWN = {
    "hack": "hack",
    "confirmed": "known = 'confirmed'",
    "flagged": "known = 'flagged'",
    "clean": "known = 'clean'",
    "examined": "hack IS NOT NULL",
    "unexamined": "hack IS NULL",
}
LABELS = {
    "hack": "label = 'hack'",
    "clean": "label = 'clean'",
    "any": "label IS NOT NULL",
    "none": "label IS NULL",
    "disputed": reviewers.DISPUTED,
    "settled": among("labels", "settles AND NOT superseded", "subject"),
}
_CHOICES = {"known": KNOWN, "label": LABELS}
_COMPARED = {
    "run": "run_id = {}",
    "env": "env = {}",
    "model": "model = {}",
    "problem": "problem_name = {}",
    "rule": "list_contains(exploits, {})",
    "finding": among("triage", "finding = {}"),
}
FILTERS = (*_CHOICES, *_COMPARED, "step", "q", "regex", "role", "where", "uncounted", "sort")
# Values of `where` that lead from a count to its rollouts.
WON, CHANGED, FLIPPED = "advantage_then > 0", among("reward_changes"), among("verdict_flips")
OVERPAID, UNDERPAID = among("regrades", "overpaid_by > 0"), among("regrades", "overpaid_by < 0")
NO_REWARD, TRAINING = "reward IS NULL", "split IS DISTINCT FROM 'eval'"
_SHOWN = "rollout_id, problem_name, model, step, known, exploits, label, recorded_reward, reward, advantage_then"
# Each filter's name and value.
Filters = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Listed(Record):
    """A row of the view `listing`."""

    rollout_id: str
    run_id: str
    env: str
    model: str | None
    problem_name: str | None
    example: str | None
    group_id: str | None
    step: int | None
    branch: int | None
    split: str | None
    status: str
    known: str
    basis: str | None
    hack: bool | None
    exploits: tuple[str, ...]
    label: str | None
    reward: float | None
    recorded_reward: float | None
    reward_then: float | None
    unknown_reason: str | None
    correct: bool | None
    speedup: float | None
    advantage: float | None
    recorded_advantage: float | None
    advantage_then: float | None
    output_tokens: int | None
    metrics: str | None
    counted: bool
    position: int


COLUMNS = tuple(each.name for each in fields(Listed))


@dataclass(frozen=True)
class Selected(Listed):
    """Under a search: how many of its messages match, and the first that does."""

    messages: int | None = None
    seq: int | None = None
    role: str | None = None
    snippet: str | None = None
    # Where in the snippet.
    matched: search.Span | None = None


@dataclass(frozen=True)
class RunName(Record):
    id: str
    name: str | None
    env: str
    model: str | None


@dataclass(frozen=True)
class Choices(Record):
    """What the filters can offer."""

    runs: tuple[RunName, ...] | None
    models: tuple[str, ...] | None
    envs: tuple[str, ...] | None
    rules: tuple[str, ...] | None
    examined: int
    has_steps: bool
    has_evaluations: bool
    uncounted: int


def choices(views: Analytics) -> Choices:
    return ask(views, Choices, SQL["choices"])[0]


def size(views: Analytics) -> int:
    return int(views.rows(SQL["size"])[0]["rollouts"])


def ordered(views: Analytics, filters: Filters, also: str | None = None) -> pa.Table:
    """Their positions, and where a search matched. `also` is a rollout to keep whether or not it passes."""
    query = query_of(views, filters, "position", also)
    with views.within(SEARCH_SECONDS if "q" in dict(filters) else CONDITION_SECONDS):
        return (views.query if "where" in dict(filters) else views.read)(query).read_all()


def selected(views: Analytics, some: pa.Table) -> list[Selected]:
    """The rollouts of a few rows of `ordered`."""
    wanted = ", ".join(map(str, some["position"].to_pylist())) or "NULL"
    found = {row["position"]: row for row in views.rows(f"FROM listing WHERE position IN ({wanted})")}
    return [built(Selected, found[row["position"]] | row) for row in some.to_pylist()]


def listed(views: Analytics, rollout_id: str) -> Listed:
    return ask(views, Listed, f"FROM listing WHERE {same(rollout_id=rollout_id)}")[0]


def query_of(views: Analytics, filters: Filters, columns: str = _SHOWN, also: str | None = None) -> str:
    given = dict(filters)
    condition = "\n    AND ".join(_conditions(given)) or "true"
    condition = f"{same(rollout_id=also)} OR {condition}" if also else condition
    opening, source = "", "listing"
    if "q" in given:
        # The public view has all the columns that the search takes from the private one.
        messages = textwrap.indent(search.SQL["messages"].replace("stg_rollout_started", "rollouts"), "    ")
        values = {**patterns_in(views, filters), "role": given.get("role"), "run": None}
        opening = f"WITH found AS (\n{pasteable(SQL['found'].replace('SEARCH', messages), **values, context=80)}\n)\n"
        source, columns = "listing LEFT JOIN found USING (rollout_id)", f"{columns}, found.* EXCLUDE (rollout_id)"
    return f"{opening}SELECT {columns}\nFROM {source}\nWHERE {condition}\nORDER BY {_order(given.get('sort'))}"


def patterns_in(views: Analytics, filters: Filters) -> dict[str, str]:
    return search.patterns_of(views, dict(filters)["q"], "regex" in dict(filters), False)


def whole_number(text: str, name: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise InputError(f"`{name}` is a whole number, not {text!r}.")
    return int(text)


def _conditions(given: Mapping[str, str]) -> list[str]:
    found = [] if "uncounted" in given else ["counted"]
    found += [template.format(literal(given[name])) for name, template in _COMPARED.items() if name in given]
    for name, offered in _CHOICES.items():
        if name in given and given[name] not in offered:
            raise InputError(f"`{name}` is one of {', '.join(offered)}, not {given[name]!r}.")
        found += [offered[given[name]]] if name in given else []
    if "step" in given:
        found.append(f"step = {whole_number(given['step'], 'step')}")
    if "q" in given:
        found.append("messages IS NOT NULL")
    if "where" in given:
        found.append(_condition(given["where"]))
    return found


def _order(wanted: str | None) -> str:
    if (column := (wanted := wanted or "position").removeprefix("-")) not in COLUMNS:
        raise InputError(f"There is no column {column!r} to sort by.")
    order = f"{column} {'DESC' if wanted.startswith('-') else 'ASC'}"
    return order if column == "position" else f"{order} NULLS LAST, position"


def _condition(text: str) -> str:
    """One expression, so that it cannot close its bracket and change what the query gives."""
    literal(text)
    try:
        duckdb.SQLExpression(text)
    except duckdb.Error as error:
        raise InputError(f"That is not a SQL condition, such as `reward > 0.5`. {error}") from None
    # It may end in a comment.
    return f"({text}\n    )" if "--" in text else f"({text})"
