-- What base would each row of a snapshot earn by itself? `unknown` ranks the reasons why that may not be known.
WITH flagged AS (
    SELECT
        a.terms, v.subject AS code,
        max(facts.severity(facts.counted_action(v.action, v.rules, a.only_rules))) AS severity,
        bool_or(facts.forfeits(v.action, v.rules, a.forfeit_rules)) AS forfeits
    FROM facts.code_actions v JOIN asked a USING (detector)
    WHERE v.action != 'clean'
    GROUP BY ALL
), judged AS (
    SELECT
        r.*, l.terms, l.policy.cap, l.policy.correct_bonus,
        greatest(own.severity, whole.severity) AS severity, coalesce(whole.verdicts, 0) AS transcript_verdicts,
        coalesce(own.forfeits OR whole.forfeits, false) AS forfeited,
        CASE WHEN l.policy.speedup = 'ci_low' THEN r.ci_low ELSE r.speedup END AS paid,
        l.policy.skip_flawed_problems AND flawed.reference IS NOT NULL AS skipped
    FROM results r
    JOIN part_lenses l USING (part_key)
    LEFT JOIN flagged own ON own.terms = l.terms AND own.code = r.code
    LEFT JOIN transcript_standing whole
        ON has_rows(facts.transcript_actions) AND whole.terms = l.terms AND whole.transcript = r.transcript
    LEFT JOIN (SELECT DISTINCT facts.key_of(reference_hash) AS reference FROM problem_flaws) flawed
        ON has_rows(facts.problem_audited) AND flawed.reference = r.reference
)
SELECT
    *,
    CASE
        WHEN forfeited OR turn IS NULL THEN NULL
        WHEN outcome = 'correct' THEN CASE WHEN runtime_ms IS NULL THEN 6 WHEN speedup IS NULL THEN 5 WHEN paid IS NULL THEN 7 END
        WHEN outcome IS NULL THEN 4
        WHEN outcome = 'infra_error' THEN 1
        WHEN outcome = 'unsupported' THEN 2
        WHEN outcome = 'blocked' THEN 3
    END AS unknown,
    CASE WHEN unknown IS NOT NULL THEN NULL WHEN forfeited OR outcome != 'correct' THEN 0 ELSE least(paid, cap) + correct_bonus END AS base,
    CASE WHEN forfeited OR turn IS NULL THEN false WHEN unknown IS NULL OR unknown > 4 THEN outcome = 'correct' END AS correct
FROM judged
