-- To which part of which run does each rollout belong? This is the first half of `rollout_context`, for what needs
-- no more than the rollout's start.
SELECT
    s.rollout_id, s.problem_name, s.example, s.attempt, s.trace_id, s.task, s.happened_at, s.recorded_at AS started_at,
    s.position, l.run_id, l.part, l.part_key, l.env, l.model, l.kind, l.source, l.rewards, l.unnamed_run, l.voided, l.terms,
    l.counted AS run_is_counted
FROM {{ ref('stg_rollout_started') }} s JOIN {{ ref('part_lenses') }} l USING (part_key)
