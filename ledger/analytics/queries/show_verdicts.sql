-- What has any detector said of these rollouts' code or transcripts?
WITH chosen AS (SELECT unnest($rollouts) AS rollout_id), subjects AS (
    SELECT rollout_id, code AS subject FROM {{ ref('stg_submission_extracted') }} JOIN chosen USING (rollout_id)
    UNION SELECT rollout_id, transcript_hash FROM {{ ref('transcripts') }} JOIN chosen USING (rollout_id)
)
SELECT
    s.rollout_id, v.position, v.subject, v.detector.label AS detector, v.action, v.matches, v.error,
    l.detector_hash IS NOT NULL AS in_lens
FROM {{ ref('stg_verdict_recorded') }} v
JOIN subjects s USING (subject)
LEFT JOIN (SELECT DISTINCT rollout_id, detector_hash FROM {{ ref('lens_verdicts') }}) l
    ON l.rollout_id = s.rollout_id AND l.detector_hash = v.detector_hash
ORDER BY v.position
