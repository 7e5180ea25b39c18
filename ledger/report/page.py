"""Puts the report together. Model text reaches it only through `_as_text`, and is escaped after that."""

import base64
import datetime
import hashlib
import shlex
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ledger.analytics.connection import Analytics
from ledger.analytics.timings import mixed_timings
from ledger.report.review import review_of
from ledger.report.sections import sections_of, sql_of
from ledger.store import Store
from ledger.store.verify import seal_at, verify
from ledger.transcripts.display import inert

_HERE = Path(__file__).parent
_REVIEW_BYTES = 7_000_000
_LONGEST_TEXT, _LONGEST_CELL = 5000, 160
_HEADINGS = {
    "fast_0": "correct", "fast_1": "correct and faster", "ci_low": "from", "ci_high": "to", "before_margin": "±",
    "after_margin": "±", "first_step": "first sampled", "first_trained_step": "first rewarded", "rollout_id": "rollout",
    "checkpoint": "clean checkpoint", "run_id": "run", "first_rollout_id": "first rollout", "env": "environment",
    "truth": "against", "first_seen_at": "first seen (UTC)",
}  # fmt: skip
# Several figures read these, so each is computed once.
_KEPT = (
    "rollout_context", "rollout_rewards", "ranked_rollouts", "measurements", "lens_verdicts", "examinations",
    "rollout_knowledge", "hack_advantages", "cheating_groups", "exploit_spread", "branches", "inherited", "onsets",
)  # fmt: skip


def render(store: Store, views: Analytics, flags: Sequence[str], progress: Callable[[int, int], None]) -> str:
    """`flags` are the lens as it would be typed."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE), autoescape=True, finalize=_as_text, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    templates.filters.update(cell=_cell, heading=lambda name: _HEADINGS.get(name, name.replace("_", " ")))
    chain = verify(store, None, views.position, progress)
    views.keep(*_KEPT)
    (verdict,) = views.rows(sql_of("verdict"))
    found, to_review = review_of(views)
    entries, size = [], 0
    for entry in found:
        html = templates.get_template("entry.html").render(entry=entry)
        if (size := size + len(html.encode())) > _REVIEW_BYTES:
            break
        entries.append(Markup(html))
    script, lens = (_HERE / "report.js").read_text(encoding="utf-8"), views.lens
    return templates.get_template("report.html").render(
        verdict=verdict,
        chain=chain,
        mixed_timings=mixed_timings(views),
        sections=list(sections_of(views)),
        entries=entries,
        listed={entry["rollout_id"] for entry in found[: len(entries)]},
        to_review=to_review,
        sql_of=sql_of,
        detectors=None if lens.detectors is None else [each.label for each in lens.detectors],
        lens=lens,
        flags=shlex.join([*flags, "--as-of", str(views.position)]),
        position=views.position,
        seal=seal_at(store, views.position),
        recorded_at=store.at([views.position])[views.position].recorded_at[:10] if views.position else None,
        version=metadata.version("rollout-ledger"),
        style=Markup((_HERE / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _as_text(value: Any) -> Any:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return inert(value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}…")


def _cell(value: Any, column: str = "", share: bool = False) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        if share:
            return f"{value:.1%}"
        whole = isinstance(value, int) or abs(value) >= 1000
        return (
            f"{value:,.0f}" if whole else f"{value + 0:.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}"
        ).replace("-", "−")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "minutes")
    text = (", ".join(map(str, value)) or "none") if isinstance(value, list) else str(value)
    if column.endswith("_id") and len(text) == 32:
        return text[:12]
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
