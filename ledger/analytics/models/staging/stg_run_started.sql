-- The `run_started` events.
SELECT
    position, run_id, part, part_key, env, model, name, source, kind, rewards, args, sampling, detectors, policy,
    versions, parent_run_id, revision, recorded_at
FROM {{ source('run_started') }}
