-- Which events bear on this rollout: its own, its run's start, and verdicts and labels on it or its code?
WITH subjects AS (
    SELECT code AS subject FROM facts.submission_extracted WHERE rollout_id = $rollout
    UNION SELECT transcript_hash FROM transcripts WHERE rollout_id = $rollout
    UNION SELECT $rollout
)
SELECT position, type, recorded_at, event_payload(position) AS payload
FROM facts.events
WHERE rollout_id = $rollout OR position IN (
    SELECT position FROM facts.verdict_recorded WHERE subject IN (FROM subjects)
    UNION ALL SELECT position FROM facts.label_recorded WHERE subject IN (FROM subjects)
    UNION ALL SELECT u.position FROM facts.run_started u JOIN facts.rollout_started r USING (run_id)
    WHERE r.rollout_id = $rollout AND r.part IS NOT DISTINCT FROM u.part
)
ORDER BY position
