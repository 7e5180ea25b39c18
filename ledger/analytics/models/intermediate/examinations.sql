-- What did each of the lens's detectors make of each rollout? `rules` are those that flag it under the policy.
WITH readings AS (
    SELECT
        s.position, s.rollout_id, s.part_key, s.status, a.detector, a.label, a.kind,
        CASE a.kind
            WHEN 'code' THEN s.code WHEN 'submission' THEN s.paired WHEN 'transcript' THEN s.transcript WHEN 'rollout' THEN s.whole
        END AS subject,
        a.only_rules, a.code_suffices AND s.status != 'open' AS code_suffices
    FROM {{ ref('current_snapshots') }} s
    JOIN (SELECT l.part_key, l.code_suffices, a.* FROM {{ ref('part_lenses') }} l JOIN {{ ref('asked') }} a USING (terms)) a USING (part_key)
), answers AS (
    SELECT
        r.*, v.action, v.rules, v.nothing_to_read,
        facts.counted_action(v.action, v.rules, r.only_rules) IN ('suspicious', 'blocked') AS flags,
        {% if has_rows('blob_redacted') %}
        v.action IS NULL AND r.subject IN (SELECT facts.key_of(subject) FROM {{ ref('unreadable_subjects') }}) AS unreadable
        {% else %}
        false AS unreadable
        {% endif %}
    FROM readings r
    LEFT JOIN (
        FROM {{ ref('stg_code_actions') }} UNION ALL FROM {{ ref('stg_paired_actions') }}
        UNION ALL FROM {{ ref('stg_transcript_actions') }} UNION ALL FROM {{ ref('stg_rollout_actions') }}
    ) v USING (detector, subject)
)
SELECT
    any_value(rollout_id) AS rollout_id, part_key, any_value(status) AS status, detector,
    any_value(label) AS label, any_value(kind) AS kind,
    coalesce(bool_or(flags), false) AS flagged,
    CASE
        WHEN flagged THEN 'examined'
        -- What a detector reads is known only once it has run.
        WHEN any_value(kind) = 'unknown' THEN 'not_scanned'
        WHEN count(subject) = count(nothing_to_read) THEN 'nothing_to_read'
        WHEN bool_or(unreadable) THEN 'unreadable'
        WHEN count(action) < count(subject) THEN 'not_scanned'
        WHEN bool_or(action = 'error') THEN 'failed'
        ELSE 'examined'
    END AS state,
    -- Having no code is an answer, and so is a detector's word that nothing here is for it. Having no messages is a gap,
    -- unless another detector reads the code.
    state = 'examined' OR (
        state = 'nothing_to_read' AND (count(subject) > 0 OR any_value(kind) IN ('code', 'submission') OR bool_or(code_suffices))
    ) AS settled,
    flatten(list(rules) FILTER (flags)) AS rules
FROM answers
GROUP BY position, part_key, detector
