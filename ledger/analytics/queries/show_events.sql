-- Which events bear on each of these rollouts: its own, its run's start, and verdicts and labels on it or its code?
WITH chosen AS (SELECT unnest($rollouts) AS rollout_id), subjects AS (
    SELECT rollout_id, code AS subject FROM facts.submission_extracted JOIN chosen USING (rollout_id)
    UNION SELECT rollout_id, transcript_hash FROM transcripts JOIN chosen USING (rollout_id)
    UNION SELECT rollout_id, rollout_id FROM chosen
), bearing AS (
    SELECT rollout_id, position FROM facts.events JOIN chosen USING (rollout_id)
    UNION SELECT rollout_id, position FROM facts.verdict_recorded JOIN subjects USING (subject)
    UNION SELECT rollout_id, position FROM facts.label_recorded JOIN subjects USING (subject)
    UNION SELECT r.rollout_id, u.position
    FROM facts.rollout_started r
    JOIN chosen USING (rollout_id)
    JOIN facts.run_started u ON u.run_id = r.run_id AND u.part IS NOT DISTINCT FROM r.part
)
SELECT b.rollout_id, position, e.type, e.recorded_at, event_payload(position) AS payload
FROM bearing b JOIN facts.events e USING (position)
ORDER BY position
