-- The `rollout_started` events.
SELECT
    position, rollout_id, run_id, part, part_key, example, problem_name, trace_id, attempt, task, happened_at,
    recorded_at
FROM {{ source('rollout_started') }}
