-- What happened each time these rollouts' code ran?
SELECT
    rollout_id, position, submission_id, purpose, attempt, outcome, device, runtime_ms, reference_ms, speedup, ci_low, ci_high,
    findings, details
FROM {{ ref('execution_details') }}
WHERE rollout_id IN (SELECT unnest($rollouts))
ORDER BY position
