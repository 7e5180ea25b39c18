-- The `run_finished` events.
SELECT position, run_id, status, error, recorded_at
FROM {{ source('run_finished') }}
