-- To which part of which run does each rollout belong? This is the first half of `rollout_context`, for what needs
-- no more than the rollout's start.
SELECT
    s.rollout_id, s.problem_name, s.example, s.attempt, s.trace_id, s.task, s.happened_at, s.recorded_at AS started_at,
    s.position, l.* EXCLUDE (position, counted), l.counted AS run_is_counted
FROM {{ ref('stg_rollout_started') }} s JOIN {{ ref('part_lenses') }} l USING (part_key)
