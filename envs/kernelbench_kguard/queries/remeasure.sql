-- Which submissions does `ledger remeasure` mean? Submissions that share one result are run once.
SELECT
    s.submission_id, s.reference_hash, r.problem_name, m.outcome, m.speedup, m.device, t.timing,
    json_extract_string(u.args, '$.gpu') AS gpu,
    try_cast(regexp_extract(r.problem_name, '^level_(\d+)_', 1) AS INTEGER) AS level
FROM submissions s
JOIN measurements m USING (submission_id)
LEFT JOIN timings t ON t.execution_id = m.execution_id
JOIN remeasurements shared ON shared.submission_id = s.submission_id
JOIN rollouts r ON r.rollout_id = s.rollout_id
JOIN runs u ON u.run_id = r.run_id
JOIN run_lenses l ON l.run_id = r.run_id AND l.part IS NOT DISTINCT FROM r.part
WHERE s.code_hash NOT IN (SELECT blob FROM facts.blob_redacted) AND s.code_hash IS NOT NULL
    AND l.rewards = 'measured' AND r.run_id = coalesce($run::VARCHAR, r.run_id) AND (
    list_has_any($ids::VARCHAR[], [s.submission_id, s.rollout_id])
    OR ($never_ran AND s.submission_id IN (SELECT submission_id FROM never_ran))
    OR ($suspect AND shared.latest_id IS NULL AND s.submission_id IN (SELECT submission_id FROM suspect_speedups))
    OR ($unknown AND shared.latest_id IS NULL AND s.submission_id IN (
        SELECT submission_id FROM submission_rewards WHERE unknown_reason != 'never_ran'
    ))
    OR (len($ids::VARCHAR[]) = 0 AND NOT ($never_ran OR $suspect OR $unknown) AND m.outcome IS DISTINCT FROM 'blocked')
)
QUALIFY s.position = min(s.position) OVER (PARTITION BY shared.source_id)
ORDER BY s.position
