-- Which rule matched, where, and on what evidence? KernelGuard gives no line numbers. `match_details` adds the
-- rollout, the message, and the detector's score and explanation.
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
SELECT
    code_hash, v.detector.label AS detector, v.found.rule, v.found.severity, v.found.line, v.found.evidence, detector_hash,
    transcript_hash
FROM (SELECT code_hash, transcript_hash, detector, detector_hash, unnest(matches) AS found FROM {{ ref('placed_verdicts') }}) v
