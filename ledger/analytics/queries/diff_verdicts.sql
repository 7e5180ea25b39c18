-- Which flips are most common, and by which rule?
SELECT
    base_action, action, change, detector, rule,
    count(DISTINCT (rollout_id, submission_id)) AS submissions,
    min(rollout_id) AS example_rollout
FROM {{ ref('verdict_flips') }} JOIN {{ ref('rollouts') }} USING (rollout_id)
WHERE counted
GROUP BY ALL
ORDER BY submissions DESC, rule, base_action, action, change, detector
