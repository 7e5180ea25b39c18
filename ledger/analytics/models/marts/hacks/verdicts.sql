-- What has each detector said, whatever the lens?
--
-- Grain: a detector's verdict on one piece of code or one transcript (code_hash, transcript_hash, detector_hash)
-- code_hash: The code's hash.
-- detector: The detector, as name@version.
-- detector_hash: The detector's identity, which tells two configs of one release apart.
-- action: `clean`, `suspicious`, `error` or `blocked`.
-- rules: The rules that matched.
-- error: Why the detector failed.
-- transcript_hash: The transcript's hash.
-- detector_config: What its config changed, as JSON.
-- position: The position of its event in the ledger.
SELECT
    CASE WHEN v.detector.subject = 'code' THEN v.subject END AS code_hash,
    v.detector.label AS detector, v.detector_hash, v.action, v.rules, v.error,
    CASE WHEN v.detector.subject = 'transcript' THEN v.subject END AS transcript_hash,
    v.detector.config AS detector_config, v.position
FROM {{ ref('stg_verdict_recorded') }} v
