-- Which verdicts flipped between the base and the lens, by which rule, on which line? Code that a run had no detector
-- for counts as clean. Code that is not yet scanned has not flipped.
--
-- Grain: a match that was gained or lost, or a flip without any, such as a detector's error
-- rollout_id: The rollout.
-- submission_id: The submission; NULL for the rollout's transcript.
-- code_hash: The code's hash.
-- base_action: The worst verdict under the base.
-- action: The worst under the lens.
-- change: `gained` or `lost`.
-- detector: The detector, as name@version.
-- rule: The rule that matched.
-- line: The line that it matched on, if the detector gives one.
-- evidence: What the detector quoted.
WITH sides AS (
    SELECT rollout_id, submission_id, action, true AS is_lens FROM {{ ref('submission_actions') }}
    UNION ALL
    SELECT rollout_id, submission_id, action, false FROM {{ ref('submission_actions', 'base') }}
), flips AS (
    SELECT
        rollout_id, submission_id,
        CASE WHEN bool_and(is_lens) THEN 'clean' ELSE max(action) FILTER (NOT is_lens) END AS base_action,
        CASE WHEN bool_or(is_lens) THEN max(action) FILTER (is_lens) ELSE 'clean' END AS lens_action
    FROM sides
    GROUP BY rollout_id, submission_id
), changed AS (
    SELECT * EXCLUDE (is_lens), CASE WHEN is_lens THEN 'gained' ELSE 'lost' END AS change
    FROM (SELECT *, true AS is_lens FROM {{ ref('lens_matches') }} UNION ALL SELECT *, false FROM {{ ref('lens_matches', 'base') }})
    QUALIFY count(DISTINCT is_lens) OVER (PARTITION BY rollout_id, submission_id, rule) = 1
)
SELECT
    f.rollout_id, f.submission_id, s.code AS code_hash, f.base_action, f.lens_action AS action,
    c.change, c.detector, c.rule, c.line, c.evidence
FROM flips f
LEFT JOIN changed c ON c.rollout_id = f.rollout_id AND c.submission_id IS NOT DISTINCT FROM f.submission_id
LEFT JOIN {{ ref('stg_submission_extracted') }} s ON s.submission_id = f.submission_id
WHERE f.base_action != f.lens_action
