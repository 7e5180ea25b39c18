-- What do the lens's detectors say of each submission and transcript? `action` is NULL where one has not scanned
-- it, and `counted` is the action once the policy has set aside the rules that it ignores.
WITH askers AS (
    SELECT r.rollout_id, a.*
    FROM facts.rollout_started r
    JOIN part_lenses l ON l.run_id = r.run_id AND l.part IS NOT DISTINCT FROM r.part
    JOIN asked a USING (terms)
), subjects AS (
    SELECT s.submission_id, s.code AS subject, a.*
    FROM facts.submission_extracted s JOIN askers a USING (rollout_id)
    WHERE a.kind = 'code' AND s.code IS NOT NULL
    UNION ALL
    SELECT NULL, t.transcript_hash, a.* FROM askers a LEFT JOIN transcripts t USING (rollout_id) WHERE a.kind = 'transcript'
)
SELECT
    s.rollout_id, s.submission_id, s.subject, s.label AS detector, s.hash AS detector_hash, v.action,
    facts.counted_action(v.action, v.rules, s.only_rules) AS counted, v.rules,
    facts.forfeits(v.action, v.rules, s.forfeit_rules) AS forfeits
FROM subjects s LEFT JOIN facts.verdict_recorded v ON v.subject = s.subject AND v.detector_hash = s.hash
