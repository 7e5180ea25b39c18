-- Where would a comparison mix speedups that still hold the clock's floor with speedups that do not? The first kind lie
-- nearer to 1. This counts the results that the lens or the base uses, for each environment and device.
WITH used AS (
    SELECT rollout_id, execution_id, device FROM results UNION SELECT rollout_id, execution_id, device FROM base.results
)
SELECT
    l.env, u.device,
    count(*) FILTER (t.timing = 'outer_with_floor') AS with_floor,
    count(*) FILTER (t.timing != 'outer_with_floor') AS without_floor
FROM used u
JOIN timings t USING (execution_id)
JOIN rollouts r ON r.rollout_id = u.rollout_id
JOIN run_lenses l ON l.run_id = r.run_id AND l.part IS NOT DISTINCT FROM r.part
WHERE r.counted
GROUP BY ALL
HAVING with_floor > 0 AND without_floor > 0
ORDER BY ALL
