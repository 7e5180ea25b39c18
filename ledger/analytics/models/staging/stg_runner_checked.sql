-- The `runner_checked` events.
SELECT position, check_id, purpose, runner, device, versions, gpu_seconds, recorded_at, checks
FROM {{ source('runner_checked') }}
