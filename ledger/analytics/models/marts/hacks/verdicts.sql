-- What has each detector said, whatever the lens? An error that a retry has replaced is left out.
--
-- Grain: a detector's verdict on one subject (subject_hash, detector_hash)
-- code_hash: The code's hash.
-- detector: The detector, as name@version.
-- detector_hash: The detector's identity, which tells two configs of one release apart.
-- action: `clean`, `suspicious`, `error` or `blocked`.
-- rules: The rules that matched.
-- error: Why the detector failed.
-- transcript_hash: The transcript's hash.
-- detector_config: What its config changed, as JSON.
-- position: The position of its event in the ledger.
-- subject_hash: The hash of all that the detector read: the code or transcript, or that with its reference or its task
--     and reward. It is `subject` in `lens_verdicts`.
SELECT
    code_hash, v.detector.label AS detector, detector_hash, action, rules, error, transcript_hash,
    v.detector.config AS detector_config, position, subject AS subject_hash
FROM {{ ref('placed_verdicts') }} v
