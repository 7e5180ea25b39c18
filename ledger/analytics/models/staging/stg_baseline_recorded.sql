-- The `baseline_recorded` events.
SELECT position, run_id, problem_name, device, reference_ms
FROM {{ source('baseline_recorded') }}
