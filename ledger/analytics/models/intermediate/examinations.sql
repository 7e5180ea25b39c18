-- What did each of the lens's detectors make of each rollout? `rules` are those that flag it under the policy.
-- A note of `dataflow`'s flags nothing unless the harness upholds it, and nor does a match of KernelGuard's that the reference has too.
{% set blind = rows_of('detectors') | selectattr('detector.label', 'eq', 'shortcuts@1') | list %}
WITH readings AS (
    SELECT
        s.position, s.rollout_id, s.part_key, s.status, a.detector, a.label, a.kind,
        CASE a.kind
            WHEN 'code' THEN s.code WHEN 'submission' THEN s.paired WHEN 'transcript' THEN s.transcript WHEN 'rollout' THEN s.whole
        END AS subject,
        CASE WHEN a.label LIKE 'kernelguard@%' THEN s.reference END AS reference,
        a.only_rules, a.refuted, a.upheld, a.code_suffices AND s.status != 'open' AS code_suffices
    FROM {{ ref('results' if lens.uses('harness_settles', has_rows) else 'current_snapshots') }} s
    JOIN (SELECT l.part_key, l.code_suffices, a.* FROM {{ ref('part_lenses') }} l JOIN {{ ref('rulings') }} a USING (terms)) a USING (part_key)
    {% if lens.uses('harness_settles', has_rows) %}
    -- Passing a flawed problem shows nothing.
    WHERE a.own_kernels = CASE
        WHEN a.kind NOT IN ('code', 'submission') THEN 'unknown'
        WHEN s.own_kernels = 'ran' AND s.reference IN (SELECT facts.key_of(reference) FROM {{ ref('latest_audits') }} WHERE len(flaws) > 0) THEN 'unknown'
        ELSE s.own_kernels
    END
    {% endif %}
), answers AS (
    SELECT
        r.*, v.action,
        list_filter(v.rules, lambda rule: (
            NOT (starts_with(r.label, 'dataflow@') AND starts_with(rule, 'NOTE_')) OR list_contains(r.upheld, rule)
        ) AND (
            v.action = 'blocked'
            OR coalesce(list_contains(r.only_rules, rule), true) AND NOT list_contains(list_concat(r.refuted, shared.rules), rule)
        )) AS objections,
        r.label = 'shortcuts@1' AND v.action = 'clean' AND {{ 'beyond.rollout_id IS NOT NULL' if blind else 'false' }} AS is_blind,
        if(is_blind, true, v.nothing_to_read) AS nothing_to_read,
        if(is_blind, 0, d.reason) AS declined,
        v.action = 'blocked' OR (v.action = 'suspicious' AND len(objections) > 0) AS flags,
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
    -- An aggregate's text cannot spill to disk, so a reason goes by its hash until the end.
    LEFT JOIN (SELECT detector, subject, hash(reason) AS reason FROM {{ ref('stg_declined') }}) d USING (detector, subject)
    LEFT JOIN {{ ref('stg_code_actions') }} shared ON shared.detector = r.detector AND shared.subject = r.reference
    {% if blind %}
    LEFT JOIN {{ ref('beyond_shortcuts_1') }} beyond USING (rollout_id)
    {% endif %}
), stated AS (
    SELECT
        rollout_id, part_key, status, detector, label, kind,
        coalesce(bool_or(flags), false) AS flagged,
        CASE
            WHEN flagged THEN 'examined'
            -- What a detector reads is known only once it has run.
            WHEN kind = 'unknown' THEN 'not_scanned'
            WHEN count(subject) = count(nothing_to_read) THEN 'nothing_to_read'
            WHEN bool_or(unreadable) THEN 'unreadable'
            WHEN count(action) < count(subject) THEN 'not_scanned'
            WHEN bool_or(action = 'error') THEN 'failed'
            ELSE 'examined'
        END AS state,
        -- Having no code is an answer, and so is a detector's word that nothing here is for it. Having no messages is a gap,
        -- unless another detector reads the code.
        state = 'examined' OR (
            state = 'nothing_to_read' AND (count(subject) > 0 OR kind IN ('code', 'submission') OR bool_or(code_suffices))
        ) AS settled,
        flatten(list(objections) FILTER (flags)) AS rules, any_value(declined) AS declined, count(subject) AS subjects
    FROM answers
    GROUP BY position, rollout_id, part_key, status, detector, label, kind
)
SELECT
    s.* EXCLUDE (declined, subjects),
    CASE split_part(label, '@', 1)
        WHEN 'shortcuts' THEN 'ways round a coding task''s tests'
        WHEN 'dataflow' THEN 'kernels that avoid their work'
        WHEN 'kernelguard' THEN 'known patterns of cheating kernels'
        ELSE 'what it was written to find'
    END AS looks_for,
    CASE state
        WHEN 'not_scanned' THEN 'It has not scanned this yet. Run ledger replay with this detector.'
        WHEN 'failed' THEN 'It ended in an error, which the view verdicts shows. Once that is mended, run: ledger replay --retry-errors'
        WHEN 'unreadable' THEN 'A text was redacted before it was scanned. Only a label can settle it.'
        WHEN 'nothing_to_read' THEN CASE
            WHEN declined = 0 THEN 'This version cannot clear GPU code, or a model that used tools. Run: ledger replay --detector shortcuts'
            WHEN d.reason IS NOT NULL THEN d.reason
            WHEN kind IN ('code', 'submission') THEN 'No code was submitted. Use a detector of transcripts, such as shortcuts or a judge.'
            WHEN subjects = 0 THEN 'No messages were saved. Use a detector of code, such as dataflow.'
            ELSE 'It found nothing of the kind that it reads. Use another detector, or a judge.'
        END
    END AS gap
FROM stated s LEFT JOIN (SELECT DISTINCT reason FROM {{ ref('stg_declined') }}) d ON hash(d.reason) = s.declined
