-- What is each rollout's base under its policy's weights? NULL if a metric that has weight is missing or not finite.
-- A guarded function's metric holds a penalty already, so its raw score stands for it.
WITH terms AS (
    SELECT p.rollout_id, f.metrics, unnest(l.policy.weights, recursive := true)
    FROM {{ ref('rollout_parts') }} p JOIN {{ ref('part_lenses') }} l USING (part_key) JOIN {{ ref('stg_rollout_finished') }} f USING (rollout_id)
), weighed AS (
    SELECT
        t.rollout_id, t.metric,
        if(t.weight = 0, 0, t.weight * coalesce(g.score, try_cast(t.metrics::JSON AS MAP(VARCHAR, DOUBLE))[t.metric])) AS part
    FROM terms t LEFT JOIN {{ ref('stg_rollout_guarded') }} g ON g.rollout_id = t.rollout_id AND g.function = t.metric
)
SELECT rollout_id, CASE WHEN bool_and(coalesce(isfinite(part), false)) THEN sum(part ORDER BY metric) END AS base
FROM weighed
GROUP BY rollout_id
