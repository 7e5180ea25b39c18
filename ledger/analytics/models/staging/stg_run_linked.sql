-- The `run_linked` events.
SELECT position, run_id, parent_run_id
FROM {{ source('run_linked') }}
