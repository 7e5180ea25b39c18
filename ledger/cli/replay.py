"""`ledger replay`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from ledger import api
from ledger.cli.options import Format, Location, open_ledger, queries
from ledger.cli.output import print_records, shown
from ledger.cli.probe import SCORER_HELP, Problems, Timeout
from ledger.cli.terminal import progress_bar, tell
from ledger.errors import InputError, LedgerError
from ledger.jobs.remote import Place

if TYPE_CHECKING:
    from ledger.detectors.replay import ReplaySummary

_SHOWN_IF_ANY = ("nothing_to_read", "waiting", "calls", "input_tokens", "output_tokens", "cost")


@queries
def replay(
    detector: Annotated[
        list[str] | None, Option(metavar="ID", help="The detector, or judge's file, to scan with. Repeatable.")
    ] = None,
    policy: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="Scan with the detectors that this policy names.")
    ] = None,
    scorer: Annotated[str | None, Option(metavar="ID", help=SCORER_HELP)] = None,
    problems: Problems = None,
    timeout: Timeout = 30,
    run: Annotated[list[str] | None, Option(help="Only this run, by id or name. Repeatable.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Worker processes. Default: one for each core.")] = None,
    on: Annotated[Place, Option(help="Where to scan or score. Ray's cluster is the one at $RAY_ADDRESS.")] = "local",
    limit: Annotated[
        int | None, Option(min=0, metavar="N", help="Scan only a seeded sample of this many that are not yet scanned.")
    ] = None,
    seed: Annotated[int, Option(help="The seed of that sample.")] = 0,
    concurrency: Annotated[
        int | None, Option(min=1, metavar="N", help="Calls at once, to a judge or an async detector. Default: 16.")
    ] = None,
    max_cost: Annotated[
        float | None, Option(min=0, metavar="USD", help="Make no call to a judge that could take the spend over this.")
    ] = None,
    retry_errors: Annotated[bool, Option("--retry-errors", help="Try again what ended in an error.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only count what is left, and estimate a judge's calls, tokens and cost.")
    ] = False,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Run a detector, judge or reward function over stored rollouts."""
    if scorer:
        scans = detector or (policy and api.policy(policy).detectors)
        if scans or dry_run or limit is not None or max_cost is not None:
            raise InputError("Replay a scorer with no detector, --limit, --max-cost or --dry-run.")
        with progress_bar(f"Scoring with {scorer}") as progress:
            rescored = open_ledger(ledger).rescore(
                scorer, runs=run or None, problems=problems, workers=workers, on=on, timeout=timeout,
                retry_errors=retry_errors, progress=progress,
            )  # fmt: skip
        row = {"scorer": rescored.scorer.label, "replies": rescored.replies, "scored": rescored.scored}
        print_records([row | ({"unknown": rescored.unknown} if rescored.unknown else {})], format)
        if rescored.unknown == rescored.replies:
            raise LedgerError("The scorer gave no rollout a score.")
        return
    if problems:
        raise InputError("--problems is for a --scorer. A detector reads only what the run saved.")
    opened, title = open_ledger(ledger), _Title()
    summaries = opened.replay_all(
        detector or (), policy=policy, max_cost=max_cost, stages=title.bar, runs=run or None, workers=workers, on=on,
        limit=limit, seed=seed, concurrency=concurrency, retry_errors=retry_errors, dry_run=dry_run,
        spending=title.show,
    )  # fmt: skip
    if dry_run:
        _print([_row(summary) for summary in summaries], format)
        for summary in summaries:
            tell(f"Dry run: {_estimate(summary, limit, retry_errors)}")
        return
    found = [opened.examined(run or None, detectors=[each.detector.hash], policy=policy) for each in summaries]
    counts = shown(found, without=("checked_for", "why_unexamined", "unexamined_so"))
    _print([_row(each) | examined for each, examined in zip(summaries, counts, strict=True)], format)
    for summary, examined in zip(summaries, found, strict=True):
        tell(f"{summary.detector.label}: {examined}")
        if summary.calls or summary.cost_at_most:
            tell(f"  Spent: {_spend(summary)}.")
        for error, count in summary.errors:
            tell(f"  {count:,} × {' '.join(error.split())}")
        if summary.error and not retry_errors:
            tell(f"  {summary.error:,} verdicts are errors. If the cause has gone, replay with --retry-errors.")
        if summary.unreadable:
            tell(f"warning: {summary.unreadable} subjects hold a redacted text, so they can never be scanned.")
    _conclude(summaries, capped=max_cost is not None)


class _Title:
    """A progress bar's description. The bar formats it each time that it is drawn, and so shows the spend."""

    def bar(self, stage: str) -> AbstractContextManager[Callable[[int, int], None]]:
        self._opening = self._text = stage
        return progress_bar(cast(str, self))

    def show(self, spend: object) -> None:
        self._text = f"{self._opening} ({spend})"

    def __str__(self) -> str:
        return self._text


def _print(rows: list[dict[str, Any]], format: Format) -> None:
    if format == "table":
        unused = [name for name in _SHOWN_IF_ANY if not any(row[name] for row in rows)]
        rows = [{name: value for name, value in row.items() if name not in unused} for row in rows]
    print_records(rows, format)


def _row(summary: "ReplaySummary") -> dict[str, Any]:
    fields = {name: value for name, value in vars(summary).items() if name not in ("stopped", "errors", "cost_at_most")}
    return {**fields, "detector": summary.detector.label}


def _estimate(summary: "ReplaySummary", limit: int | None, retry_errors: bool) -> str:
    due = summary.waiting + summary.error * retry_errors
    said = f"{summary.detector.label} would scan {due if limit is None else min(due, limit):,} of {summary.subjects:,}"
    if summary.calls is None:
        return f"{said}."
    cost = "its file has no prices" if summary.cost is None else f"about ${summary.cost:,.4f}"
    tokens = f"about {summary.input_tokens:,} tokens in and {summary.output_tokens:,} out"
    return f"{said} in {summary.calls:,} calls, with {tokens}; {cost}. Retries and a model's reasoning add to that."


def _spend(summary: "ReplaySummary") -> object:
    from ledger.detectors.judge.spending import Spend

    return Spend(**{name: getattr(summary, name) for name in vars(Spend())})


def _conclude(summaries: Sequence["ReplaySummary"], *, capped: bool) -> None:
    undone = [
        f"{each.detector.label} stopped early, with {each.waiting:,} of {each.subjects:,} not tried: {each.stopped}."
        for each in summaries
        if each.stopped
    ]
    if failed := sum(summary.failed for summary in summaries):
        undone.append(f"{failed} scans have no verdict, for the reasons above.")
    if undone:
        afresh = "; --max-cost then counts from zero" * capped
        raise LedgerError(f"{' '.join(undone)} Replay again to go on from here{afresh}.")
