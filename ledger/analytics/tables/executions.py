"""The tables of submissions, and of what running them showed."""

from collections import defaultdict
from functools import lru_cache
from statistics import median

import numpy as np
import pyarrow as pa

from ledger import events as ev
from ledger.analytics.tables.values import FLAG, INT, REAL, TEXT, TIME, Columns, Derived, Row, finite, json_text, struct
from ledger.events.speedup import speedups_of

FINDINGS = pa.list_(struct(name=TEXT, detail=TEXT))
# What a snapshot keeps of an execution.
RESULT = dict(
    execution_id=TEXT, outcome=TEXT, device=TEXT, runtime_ms=REAL, speedup=REAL, ci_low=REAL,
    finding_names=pa.list_(TEXT),
)  # fmt: skip
COLUMNS: Columns = {
    "submission_extracted": dict(submission_id=TEXT, rollout_id=TEXT, run_id=TEXT, turn=INT, code=TEXT, reference=TEXT),
    "execution_recorded": dict(
        execution_id=TEXT, submission_id=TEXT, rollout_id=TEXT, run_id=TEXT, purpose=TEXT, cached_from=TEXT,
        attempt=INT, runner=TEXT, device=TEXT, versions=TEXT, outcome=TEXT, findings=FINDINGS, log=TEXT,
        runtime_ms=REAL, reference_ms=REAL, floor_ms=REAL, trials=INT, speedup=REAL, ci_low=REAL, ci_high=REAL,
        gpu_seconds=REAL, build_seconds=REAL, timing=TEXT, inner_ms=REAL, outer_ms=REAL, reference_outer_ms=REAL,
        own_kernel_share=REAL, bandwidth_ms=REAL, gpu=TEXT,
    ),
    "runner_checked": dict(
        check_id=TEXT, purpose=TEXT, runner=TEXT, device=TEXT, versions=TEXT, gpu_seconds=REAL, recorded_at=TIME,
        checks=pa.list_(struct(name=TEXT, status=TEXT, detail=TEXT, fix=TEXT)),
    ),
    "puzzle_checked": dict(
        submission_id=TEXT, rollout_id=TEXT, solved=FLAG, findings=FINDINGS, warnings=FINDINGS, reads=INT, writes=INT,
        runner=TEXT, cached_from=TEXT,
    ),
    "problem_audited": dict(reference=TEXT, problem_name=TEXT, harness=TEXT, flaws=FINDINGS),
    "baseline_recorded": dict(run_id=TEXT, problem_name=TEXT, device=TEXT, reference_ms=REAL),
    # Each kind of timing on each device, where a range first meets it.
    "timings": dict(timing=TEXT, device=TEXT),
}  # fmt: skip


def _execution(row: Row) -> None:
    _runner(row)
    row["runtime_ms"], row["build_seconds"] = row["reported_ms"], finite(row["build_seconds"])
    row["finding_names"] = [finding["name"] for finding in row["findings"]] if row["findings"] else ()
    if row["moved_bytes"] is not None and row["bandwidth"]:
        row["bandwidth_ms"] = 1000 * row["moved_bytes"] / row["bandwidth"]
    row["samples"], row["timing"] = row["timing"], row["reported_ms"] and "reported"


def add_timings(executions: list[Row]) -> None:
    """Each one's times and speedup, worked out together for those with the same number of trials."""
    alike = defaultdict(list)
    for row in executions:
        if row["samples"]:
            alike[len(row["samples"]["candidate_ns"])].append(row)
    for trials, rows in alike.items():
        timings = [row["samples"] for row in rows]
        candidate, reference = [
            pa.array([each[name] for each in timings], pa.list_(INT, trials)).values.to_numpy().reshape(-1, trials)
            for name in ("candidate_ns", "reference_ns")
        ]
        clocks = [ev.Clocks(**each["clocks"]) if "clocks" in each else None for each in timings]
        times = (np.median([candidate, reference], axis=2) / 1e6).T.tolist()
        speedups = speedups_of(candidate, reference, clocks)
        for row, speedup, (mine, theirs), own in zip(rows, speedups, times, clocks, strict=True):
            floor = row["samples"].get("floor_ns")
            row.update(speedup=speedup.median, ci_low=speedup.ci_low, ci_high=speedup.ci_high, trials=trials)
            row.update(runtime_ms=mine, reference_ms=theirs, floor_ms=floor and floor / 1e6)
            if own:
                row.update(timing=own.scored, inner_ms=median(own.candidate_inner_ns) / 1e6)
                row.update(outer_ms=median(own.candidate_outer_ns) / 1e6)
                row.update(reference_outer_ms=median(own.reference_outer_ns) / 1e6)
            else:
                row.update(timing="outer_with_floor", outer_ms=mine, reference_outer_ms=theirs)


def _runner(row: Row) -> None:
    row["versions"] = None if row["versions"] is None else _versions(*row["versions"].items())
    row["gpu_seconds"] = finite(row["gpu_seconds"])


@lru_cache(64)
def _versions(*versions: tuple[str, str]) -> str | None:
    return json_text(dict(versions))


def _puzzle(checked: Row) -> None:
    checked.update({name: (checked["accesses"] or {}).get(name) for name in ("reads", "writes")})


DERIVED: Derived = {"execution_recorded": _execution, "runner_checked": _runner, "puzzle_checked": _puzzle}


def add_summaries(rows: dict[str, list[Row]]) -> None:
    timed = {(row["timing"], row["device"]): row for row in reversed(rows["execution_recorded"]) if row["timing"]}
    rows["timings"] = list(timed.values())
