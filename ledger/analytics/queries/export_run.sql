-- What does each of a run's rollouts get in an exported results.jsonl? Those of one group share an `example_id`.
SELECT
    r.rollout_id, r.problem_name, r.status, r.step, w.reward, w.recorded_reward, w.unknown_reason, a.advantage,
    dense_rank() OVER (ORDER BY r.first_of_group) - 1 AS example_id
FROM (
    SELECT *, min(position) OVER (PARTITION BY coalesce(group_id, rollout_id), step) AS first_of_group
    FROM {{ ref('rollouts') }}
    WHERE run_id = $run AND status != 'discarded'
) r
JOIN {{ ref('rewards') }} w USING (rollout_id)
JOIN {{ ref('advantages') }} a USING (rollout_id)
ORDER BY r.position
