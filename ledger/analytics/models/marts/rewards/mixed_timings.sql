-- Where would a comparison mix speedups that still hold the clock's floor with speedups that do not? It counts the
-- results that the lens or the base uses.
--
-- Grain: an environment and device with both kinds (env, device)
-- env: The environment.
-- device: What it was measured on.
-- with_floor: How many have the floor left in, and so lie nearer to 1.
-- without_floor: How many do not.
WITH used AS (
    SELECT rollout_id, execution_id, device FROM {{ ref('results') }} UNION SELECT rollout_id, execution_id, device FROM {{ ref('results', 'base') }}
)
SELECT
    r.env, u.device,
    count(*) FILTER (t.timing = 'outer_with_floor') AS with_floor,
    count(*) FILTER (t.timing != 'outer_with_floor') AS without_floor
FROM used u
JOIN {{ ref('timings') }} t USING (execution_id)
JOIN {{ ref('rollout_context') }} r ON r.rollout_id = u.rollout_id
WHERE r.counted
GROUP BY ALL
HAVING with_floor > 0 AND without_floor > 0
ORDER BY ALL
