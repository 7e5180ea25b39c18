-- What has each detector matched in each rollout, and why, whatever the lens?
--
-- Grain: a match, in a submission or transcript that holds it (rollout_id, submission_id, detector_hash, place)
-- rollout_id: The rollout.
-- submission_id: The submission; NULL for the rollout's transcript.
-- detector: The detector, as name@version.
-- rule: The rule that matched.
-- severity: The detector's own word for how bad it is.
-- seq: The message that it points to, if the detector gives one.
-- line: The line that it matched on, if the detector gives one.
-- evidence: What the detector quoted.
-- score: The detector's score for it, if it gives one.
-- explanation: The detector's reason, if it gives one.
-- detector_hash: The detector's identity, which tells two configs of one release apart.
-- place: Its place among the verdict's matches, from 1.
SELECT
    s.rollout_id, s.submission_id, m.detector, m.rule, m.severity, m.seq, m.line, m.evidence, m.score, m.explanation,
    m.detector_hash, m.place
FROM {{ ref('found_matches') }} m JOIN {{ ref('subjects') }} s USING (subject)
