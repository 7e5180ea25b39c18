"""Puts the report together."""

import base64
import hashlib
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from ledger.analytics.connection import Analytics
from ledger.analytics.facts import Progress, quietly
from ledger.analytics.lens import Lens, LensChoice
from ledger.audit import hack_rates
from ledger.audit.discover.patterns import Pattern
from ledger.audit.findings import FEW, Findings, Headline, findings
from ledger.audit.ids import rollouts_chosen
from ledger.audit.lenses import AS_IT_RAN
from ledger.audit.rates import totals
from ledger.audit.review import page_of_hacks
from ledger.audit.runs import mixed_timings
from ledger.html import charts
from ledger.html.markup import templates
from ledger.html.report.review import review_of
from ledger.html.report.sections import sections_of
from ledger.installed import version
from ledger.store.verify import seal_at, verify

_HERE = Path(__file__).parent
# Several figures read these, so each is computed once.
_KEPT = (
    "rollout_context", "rollout_rewards", "ranked_rollouts", "measurements", "lens_verdicts", "examinations",
    "rollout_knowledge", "hack_advantages", "cheating_groups", "exploit_spread", "branches", "inherited", "onsets",
    "reward_changes", "listing", "triage",
)  # fmt: skip
_MOST_FINDINGS = 40


def render(
    views: Analytics,
    choice: LensChoice,
    ids: Sequence[str] = (),
    query: str | None = None,
    progress: Progress = quietly,
) -> str:
    """`ids` and `query` choose the rollouts to list."""
    views.keep(*_KEPT)
    store, chosen = views.facts.store, rollouts_chosen(views, ids, query) if ids or query is not None else None
    choosing = [word for each in ids for word in ("--rollout", each)] + (["--rollouts", query] if query else [])
    pages = templates(_HERE)
    chain = verify(store, None, views.position, progress)
    # Discovery has a connection of its own, and goes first so that both are never full at once.
    audited = findings(views, [views.lens.run] if views.lens.run else None, progress)
    found = totals(views)
    headlines = audited.headlines[:_MOST_FINDINGS]
    patterns = _patterns(audited, headlines)
    examples = [each.example for each in headlines] + [p.beside.rollout_id for p, _ in patterns.values() if p.beside]
    review = review_of(views, chosen, list(filter(None, examples)), pages.get_template("entry.html").render)
    link = {each: f"#r-{quote(each)}" for each in review.entries}.get

    def lead_of(headline: Headline) -> list[tuple[str, str]]:
        if headline.kind == "pattern":
            return [("See its trend and examples", f"#p-{list(patterns).index(headline)}")]
        return [("Read one", href)] if (href := link(headline.example or "")) else []

    script, lens = (_HERE / "report.js").read_text(encoding="utf-8"), views.lens
    return pages.get_template("report.html").render(
        v=found[0],
        totals_sql=found.sql,
        chain=chain,
        found=audited,
        shown_headlines=headlines,
        few=FEW,
        lead_of=lead_of,
        patterns=patterns,
        models=hack_rates.rates(views, "model").rows,
        more_hacks=shlex.quote(page_of_hacks(page := len(review.entries) or 1)),
        hacks_on_a_page=page,
        mixed_timings=mixed_timings(views),
        sections=list(sections_of(views, link)),
        review=review,
        link=link,
        choice=shlex.join(choosing),
        detectors=None if lens.detectors is None else [each.label for each in lens.detectors],
        lens=lens,
        flags=shlex.join([*_flags(choice, lens), "--as-of", str(views.position)]),
        position=views.position,
        seal=seal_at(store, views.position),
        recorded_at=store.at([views.position])[views.position].recorded_at[:10] if views.position else None,
        version=version(),
        style=Markup((_HERE.with_name("page.css")).read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _patterns(found: Findings, headlines: Sequence[Headline]) -> dict[Headline, tuple[Pattern, charts.Chart | None]]:
    """Each that has a headline, with its trend."""
    searches = {each.run_id: each for each in found.discoveries}
    patterns = {each: searches[each.run_id].pattern(each.name) for each in headlines if each.kind == "pattern"}
    return {headline: (pattern, charts.trend(pattern)) for headline, pattern in patterns.items()}


def _flags(choice: LensChoice, lens: Lens) -> Iterator[str]:
    """As they would be typed, without `--as-of`. A function goes by its hash, and a policy with no file by its name."""
    for field, value in vars(choice).items():
        if field == "as_of" or value == getattr(AS_IT_RAN, field):
            continue
        items = (value or ["none"]) if isinstance(value, tuple) else [value]
        if not all(isinstance(each, str | os.PathLike) for each in items):
            found = getattr(lens.base if field.startswith("base_") else lens, field.removeprefix("base_"))
            items = [getattr(each, "hash", each.name) for each in (found if isinstance(found, tuple) else [found])]
        for each in items:
            yield from (f"--{field.replace('detectors', 'detector').replace('_', '-')}", os.fspath(each))
