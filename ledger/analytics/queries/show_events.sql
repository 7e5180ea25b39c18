-- Which events bear on each of these rollouts: its own, its run's start, and verdicts and labels on it or its code?
WITH chosen AS (SELECT unnest($rollouts) AS rollout_id), subjects AS (
    SELECT rollout_id, subject FROM {{ ref('subjects') }} JOIN chosen USING (rollout_id)
    UNION SELECT rollout_id, rollout_id FROM chosen
), bearing AS (
    SELECT rollout_id, position FROM {{ ref('stg_events') }} JOIN chosen USING (rollout_id)
    UNION SELECT rollout_id, position FROM {{ ref('stg_verdict_recorded') }} JOIN subjects USING (subject)
    UNION SELECT rollout_id, position FROM {{ ref('stg_label_recorded') }} JOIN subjects USING (subject)
    UNION SELECT r.rollout_id, u.position
    FROM {{ ref('stg_rollout_started') }} r
    JOIN chosen USING (rollout_id)
    JOIN {{ ref('stg_run_started') }} u ON u.part_key = r.part_key
)
SELECT b.rollout_id, position, e.type, e.recorded_at, event_payload(position) AS payload
FROM bearing b JOIN {{ ref('stg_events') }} e USING (position)
ORDER BY position
