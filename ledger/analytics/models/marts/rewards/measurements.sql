-- Which result counts for each submission under the lens? All but the ids are NULL where it has none.
--
-- Grain: a submission (submission_id)
-- submission_id: The submission: what one turn offered.
-- rollout_id: The rollout.
-- execution_id: The execution: one attempt to run a submission.
-- outcome: How it ended: `correct`, `incorrect`, `compile_error` and so on.
-- device: What it was measured on.
-- runtime_ms: The candidate's median time. An imported one is the mean that its harness reported.
-- reference_ms: The reference's median time, or the baseline supplied for an imported run.
-- speedup: The reference's time over the candidate's.
-- ci_low: The lower end of the speedup's 95% interval.
-- ci_high: Its upper end.
-- findings: The names of the harness's findings.
SELECT
    r.submission_id, r.rollout_id, r.execution_id, r.outcome, r.device, r.runtime_ms, e.reference_ms,
    r.speedup, r.ci_low, e.ci_high, e.findings
FROM {{ ref('results') }} r LEFT JOIN {{ ref('execution_details') }} e USING (execution_id)
WHERE r.submission_id IS NOT NULL
