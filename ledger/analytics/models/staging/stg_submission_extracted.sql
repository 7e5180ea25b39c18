-- The `submission_extracted` events.
SELECT position, submission_id, rollout_id, run_id, turn, code, reference
FROM {{ source('submission_extracted') }}
