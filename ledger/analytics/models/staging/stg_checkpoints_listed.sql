-- The `checkpoints_listed` events.
SELECT position, run_id, checkpoints
FROM {{ source('checkpoints_listed') }}
