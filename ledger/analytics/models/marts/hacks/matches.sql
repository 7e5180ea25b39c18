-- Which rule matched, where, and on what evidence? KernelGuard gives no line numbers.
--
-- Grain: a match in a verdict; a detector may give the same one twice
-- code_hash: The code's hash.
-- detector: The detector, as name@version.
-- rule: The rule that matched.
-- severity: The detector's own word for how bad it is.
-- line: The line that it matched on, if the detector gives one.
-- evidence: What the detector quoted.
-- detector_hash: The detector's identity, which tells two configs of one release apart.
-- transcript_hash: The transcript's hash.
-- seq: The message that it points to, if the detector gives one.
-- score: The detector's score for it, if it gives one.
-- explanation: The detector's reason, if it gives one.
-- subject: The hash of all that the detector read, as in `verdicts`.
SELECT
    code_hash, v.detector.label AS detector, v.found.rule, v.found.severity, v.found.line, v.found.evidence, detector_hash,
    transcript_hash, v.found.seq, v.found.score, v.found.explanation, subject
FROM (SELECT subject, code_hash, transcript_hash, detector, detector_hash, unnest(matches) AS found FROM {{ ref('placed_verdicts') }}) v
