-- The `run_voided` events.
SELECT position, run_id, reason
FROM {{ source('run_voided') }}
