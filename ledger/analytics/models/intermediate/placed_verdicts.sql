-- Which code or transcript is each verdict about?
{% if has_rows('paired_actions') or has_rows('rollout_actions') %}
WITH seen AS (
    SELECT v.*, coalesce(s.about, v.subject) AS about
    FROM {{ ref('stg_verdict_recorded') }} v
    LEFT JOIN (SELECT DISTINCT subject, about FROM {{ ref('subjects') }} WHERE kind = 'submission' OR kind = 'rollout') s USING (subject)
)
{% else %}
WITH seen AS (SELECT *, subject AS about FROM {{ ref('stg_verdict_recorded') }})
{% endif %}
SELECT
    *, CASE WHEN v.detector.subject IN ('code', 'submission') THEN about END AS code_hash,
    CASE WHEN v.detector.subject IN ('transcript', 'rollout') THEN about END AS transcript_hash
FROM seen v
