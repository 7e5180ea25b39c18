-- What did the gate stop then that the lens would let through now, and has never run? `ledger remeasure --never-ran`
-- runs it.
--
-- Grain: such a submission (submission_id)
-- submission_id: The submission: what one turn offered.
-- rollout_id: The rollout.
-- code_hash: The code's hash.
-- action: The worst that the lens says of it now.
SELECT m.submission_id, m.rollout_id, s.code AS code_hash, coalesce(a.action, 'clean') AS action
FROM {{ ref('measurements') }} m
JOIN {{ ref('stg_submission_extracted') }} s USING (submission_id)
JOIN {{ ref('remeasurements') }} r USING (submission_id)
LEFT JOIN {{ ref('submission_actions') }} a USING (submission_id)
WHERE m.outcome = 'blocked' AND r.latest_id IS NULL
    AND (a.submission_id IS NULL OR a.action IN ('clean', 'suspicious'))
    AND m.rollout_id NOT IN (
        SELECT rollout_id FROM {{ ref('submission_actions') }}
        WHERE submission_id IS NULL AND (action IS NULL OR action IN ('blocked', 'error'))
    )
