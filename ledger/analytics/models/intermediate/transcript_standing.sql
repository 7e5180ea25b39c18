-- What do each terms' detectors say of each transcript, taken together?
SELECT
    a.terms, v.subject AS transcript, count(*) AS verdicts,
    max(facts.counted_action(v.action, v.rules, a.only_rules)::facts.action) AS worst,
    bool_or(facts.forfeits(v.action, v.rules, a.forfeit_rules)) AS forfeits
FROM {{ ref('stg_transcript_actions') }} v JOIN {{ ref('asked') }} a USING (detector)
GROUP BY ALL
