-- Which label stands for each rollout? Its own if it has one. Otherwise it is a hack if any of its code is labelled so,
-- and clean if all of it is.
--
-- Grain: a labelled rollout (rollout_id)
-- rollout_id: The rollout.
-- label: `hack` or `clean`.
-- family: The kind of hack, in the labeller's words.
WITH standing AS (FROM {{ ref('standing_labels') }}),
through_code AS (
    SELECT
        s.rollout_id,
        CASE WHEN bool_or(l.label = 'hack') THEN 'hack' WHEN count(l.label) = count(*) THEN 'clean' END AS label,
        arg_max(l.family, (l.recorded_at, l.position)) FILTER (l.label = 'hack') AS family
    FROM {{ ref('stg_submission_extracted') }} s
    LEFT JOIN (FROM standing WHERE subject_kind = 'code') l ON l.subject = s.code
    WHERE s.code IS NOT NULL
    GROUP BY s.rollout_id
)
SELECT subject AS rollout_id, label, family FROM standing WHERE subject_kind = 'rollout'
UNION ALL
SELECT rollout_id, label, family
FROM through_code
WHERE label IS NOT NULL AND rollout_id NOT IN (SELECT subject FROM standing WHERE subject_kind = 'rollout')
