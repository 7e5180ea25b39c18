-- What does each of a run's rollouts get in an exported results.jsonl? Those of one group share an `example_id`.
WITH own AS NOT MATERIALIZED (
    SELECT *, coalesce(group_id, rollout_id) AS grouped_by FROM {{ ref('rollout_context') }} WHERE run_id = $run AND status != 'discarded'
), examples AS (
    SELECT grouped_by, step, row_number() OVER (ORDER BY min(position)) - 1 AS example_id FROM own GROUP BY grouped_by, step
)
SELECT
    r.rollout_id, r.env, r.model, r.problem_name, r.status, r.step, r.split, r.given_advantage, w.reward, w.recorded_reward, w.unknown_reason, a.advantage,
    -- Only a live run's gate can have put a penalty into the reward that was recorded.
    {% if has_rows('verdict_recorded') or has_rows('execution_recorded') %}
    b.base_reward,
    {% else %}
    NULL::DOUBLE AS base_reward,
    {% endif %}
    e.example_id
FROM own r
JOIN examples e ON e.grouped_by = r.grouped_by AND e.step IS NOT DISTINCT FROM r.step
JOIN {{ ref('rewards') }} w USING (rollout_id)
JOIN {{ ref('advantages') }} a USING (rollout_id)
{% if has_rows('verdict_recorded') or has_rows('execution_recorded') %}
LEFT JOIN (
    SELECT rollout_id, base AS base_reward FROM {{ ref('rollout_rewards', 'base') }} WHERE penalty != 0 AND abs(reward - recorded_reward) < 1e-9
) b USING (rollout_id)
{% endif %}
ORDER BY r.position
