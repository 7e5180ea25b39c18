-- What did triage find in each run?
SELECT
    t.run_id, r.name, t.finding, nullif(count(t.rollout_id), 0) AS rollouts,
    min(t.rollout_id) AS example, first(t.detail ORDER BY t.rollout_id) AS detail
FROM {{ ref('triage') }} t JOIN {{ ref('runs') }} r USING (run_id)
GROUP BY t.run_id, r.name, r.position, t.finding
ORDER BY r.position, t.finding
