-- Which matches does each verdict hold? `place` orders those of one verdict, from 1.
SELECT subject, v.detector.label AS detector, detector_hash, place, found.*
FROM (
    SELECT subject, detector, detector_hash, unnest(matches) AS found, generate_subscripts(matches, 1) AS place
    FROM {{ ref('stg_verdict_recorded') }}
) v
