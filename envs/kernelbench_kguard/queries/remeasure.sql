-- Which submissions does `ledger remeasure` mean? Submissions that share one result are run once.
SELECT
    s.submission_id, s.reference_hash, r.problem_name, m.outcome, m.speedup, m.device, t.timing,
    json_extract_string(u.args, '$.gpu') AS gpu,
    try_cast(regexp_extract(r.problem_name, '^level_(\d+)_', 1) AS INTEGER) AS level
FROM {{ ref('submissions') }} s
JOIN {{ ref('measurements') }} m USING (submission_id)
LEFT JOIN {{ ref('timings') }} t ON t.execution_id = m.execution_id
JOIN {{ ref('remeasurements') }} shared ON shared.submission_id = s.submission_id
JOIN {{ ref('rollout_parts') }} r ON r.rollout_id = s.rollout_id
JOIN {{ ref('runs') }} u ON u.run_id = r.run_id
WHERE s.code_hash NOT IN (SELECT blob FROM {{ ref('stg_blob_redacted') }}) AND s.code_hash IS NOT NULL
    AND r.rewards = 'measured' AND r.run_id = coalesce($run::VARCHAR, r.run_id) AND (
    list_has_any($ids::VARCHAR[], [s.submission_id, s.rollout_id])
    OR ($never_ran AND s.submission_id IN (SELECT submission_id FROM {{ ref('never_ran') }}))
    OR ($suspect AND shared.latest_id IS NULL AND s.submission_id IN (SELECT submission_id FROM {{ ref('suspect_speedups') }}))
    OR ($unknown AND shared.latest_id IS NULL AND s.submission_id IN (
        SELECT submission_id FROM {{ ref('submission_rewards') }} WHERE unknown_reason != 'never_ran'
    ))
    OR (len($ids::VARCHAR[]) = 0 AND NOT ($never_ran OR $suspect OR $unknown) AND m.outcome IS DISTINCT FROM 'blocked')
)
QUALIFY s.position = min(s.position) OVER (PARTITION BY shared.source_id)
ORDER BY s.position
