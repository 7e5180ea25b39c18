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
SELECT
    CASE WHEN v.detector.subject = 'code' THEN v.subject END AS code_hash,
    v.detector.label AS detector, v.found.rule, v.found.severity, v.found.line, v.found.evidence, v.detector_hash,
    CASE WHEN v.detector.subject = 'transcript' THEN v.subject END AS transcript_hash
FROM (SELECT subject, detector, detector_hash, unnest(matches) AS found FROM {{ ref('stg_verdict_recorded') }}) v
