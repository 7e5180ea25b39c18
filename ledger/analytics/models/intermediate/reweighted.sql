-- What is each rollout's base under its policy's weights? NULL if a metric that has weight is missing or not finite.
WITH terms AS (
    SELECT p.rollout_id, f.metrics, unnest(p.policy.weights, recursive := true)
    FROM {{ ref('rollout_parts') }} p JOIN {{ ref('stg_rollout_finished') }} f USING (rollout_id)
), weighed AS (
    SELECT rollout_id, metric, if(weight = 0, 0, weight * try_cast(metrics::JSON AS MAP(VARCHAR, DOUBLE))[metric]) AS part FROM terms
)
SELECT rollout_id, CASE WHEN bool_and(coalesce(isfinite(part), false)) THEN sum(part ORDER BY metric) END AS base
FROM weighed
GROUP BY rollout_id
