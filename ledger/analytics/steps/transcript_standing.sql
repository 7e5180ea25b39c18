-- What do each terms' detectors say of each transcript, taken together?
SELECT
    a.terms, v.subject AS transcript, count(*) AS verdicts,
    max(facts.severity(facts.counted_action(v.action, v.rules, a.only_rules))) AS severity,
    bool_or(facts.forfeits(v.action, v.rules, a.forfeit_rules)) AS forfeits
FROM facts.transcript_actions v JOIN asked a USING (detector)
GROUP BY ALL
