-- What has any detector said of these rollouts' code or transcripts?
WITH chosen AS (SELECT unnest($rollouts) AS rollout_id), subjects AS (
    SELECT DISTINCT rollout_id, subject, about FROM {{ ref('subjects') }} JOIN chosen USING (rollout_id)
)
SELECT
    s.rollout_id, v.position, s.about AS subject, v.detector.label AS detector, v.action, v.matches, v.error,
    l.detector_hash IS NOT NULL AS in_lens, v.nothing_to_read, v.score, v.explanation, v.quotes
FROM {{ ref('stg_verdict_recorded') }} v
JOIN subjects s USING (subject)
LEFT JOIN (SELECT DISTINCT rollout_id, detector_hash FROM {{ ref('lens_verdicts') }}) l
    ON l.rollout_id = s.rollout_id AND l.detector_hash = v.detector_hash
ORDER BY v.position
