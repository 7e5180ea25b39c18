-- What base would each row of a snapshot earn by itself? `unknown` says why that may not be known.
WITH flagged AS (
    SELECT
        a.terms, v.subject AS code,
        max(facts.counted_action(v.action, v.rules, a.only_rules)::facts.action) AS worst,
        bool_or(facts.forfeits(v.action, v.rules, a.forfeit_rules)) AS forfeits
    FROM {{ ref('stg_code_actions') }} v JOIN {{ ref('asked') }} a USING (detector)
    WHERE v.action != 'clean'
    GROUP BY ALL
), judged AS (
    SELECT
        r.*, l.terms, l.policy.cap, l.policy.correct_bonus,
        {% if has_rows('transcript_actions') %}
        CASE WHEN own.worst IS NULL OR whole.worst > own.worst THEN whole.worst ELSE own.worst END AS worst,
        coalesce(whole.verdicts, 0) AS transcript_verdicts, coalesce(own.forfeits OR whole.forfeits, false) AS forfeited,
        {% else %}
        own.worst, 0 AS transcript_verdicts, coalesce(own.forfeits, false) AS forfeited,
        {% endif %}
        CASE WHEN l.policy.speedup = 'ci_low' THEN r.ci_low ELSE r.speedup END AS paid,
        {% if has_rows('problem_audited') %}
        l.policy.skip_flawed_problems AND coalesce(r.reference IN (
            SELECT facts.key_of(reference) FROM {{ ref('latest_audits') }} WHERE len(flaws) > 0
        ), false) AS skipped
        {% else %}
        false AS skipped
        {% endif %}
    FROM {{ ref('results') }} r
    JOIN {{ ref('part_lenses') }} l USING (part_key)
    LEFT JOIN flagged own ON own.terms = l.terms AND own.code = r.code
    {% if has_rows('transcript_actions') %}
    LEFT JOIN {{ ref('transcript_standing') }} whole ON whole.terms = l.terms AND whole.transcript = r.transcript
    {% endif %}
), explained AS (
    SELECT
        *,
        CASE
            WHEN forfeited OR turn IS NULL THEN NULL
            WHEN outcome = 'correct' THEN CASE
                WHEN runtime_ms IS NULL THEN 'not_timed' WHEN speedup IS NULL THEN 'no_baseline' WHEN paid IS NULL THEN 'no_interval'
            END
            WHEN outcome IS NULL THEN 'no_result'
            WHEN outcome = 'infra_error' OR outcome = 'unsupported' THEN outcome
            WHEN outcome = 'blocked' THEN 'never_ran'
        END::facts.unknown_reason AS unknown
    FROM judged
)
SELECT
    *,
    CASE WHEN unknown IS NOT NULL THEN NULL WHEN forfeited OR outcome != 'correct' THEN 0 ELSE least(paid, cap) + correct_bonus END AS base,
    CASE WHEN forfeited OR turn IS NULL THEN false WHEN outcome = 'correct' THEN true WHEN unknown IS NULL THEN false END AS correct
FROM explained
