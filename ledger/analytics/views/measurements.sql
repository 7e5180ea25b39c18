-- Which result counts for each submission under the lens? All but the ids are NULL where it has none.
SELECT
    r.submission_id, r.rollout_id, r.execution_id, r.outcome, r.device, r.runtime_ms, e.reference_ms,
    r.speedup, r.ci_low, e.ci_high, e.findings
FROM results r LEFT JOIN execution_details e USING (execution_id)
WHERE r.submission_id IS NOT NULL
