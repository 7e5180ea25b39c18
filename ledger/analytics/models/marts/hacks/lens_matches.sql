-- Which rules of the lens's detectors match each submission or transcript, and on which line?
--
-- Grain: a match in one of `lens_verdicts`; a detector may give the same one twice
-- rollout_id: The rollout.
-- submission_id: The submission; NULL for the rollout's transcript.
-- detector: The detector, as name@version.
-- rule: The rule that matched.
-- line: The line that it matched on, if the detector gives one.
-- evidence: What the detector quoted.
SELECT l.rollout_id, l.submission_id, l.detector, m.rule, m.line, m.evidence
FROM {{ ref('lens_verdicts') }} l
JOIN {{ ref('found_matches') }} m ON m.subject = l.subject AND m.detector_hash = l.detector_hash
