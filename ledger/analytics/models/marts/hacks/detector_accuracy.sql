-- What are each detector's and each rule's precision and recall, whatever the lens? Cases that it has not scanned, had
-- nothing to read in, or failed on, are left out.
-- The intervals are Wilson's, at 95%. They speak for the cases as they were chosen: for a run's
-- own precision and recall from a stratified sample, use `ledger estimate`.
--
-- Grain: a detector's rule, against one kind of truth (detector_hash, rule, truth)
-- detector: The detector, as name@version.
-- rule: The rule. `(any)` and `(blocked)` stand for the whole detector.
-- truth: `labels`, where a case is a labelled rollout or code; or `harness`, where it is distinct code that ran, and a
--     hack if it was `cheated`.
-- true_positives: Hacks that it matched.
-- false_positives: Others that it matched.
-- false_negatives: Hacks that it missed.
-- true_negatives: Others that it passed.
-- precision: The share of its matches that are hacks.
-- recall: The share of hacks that it matched.
-- detector_hash: The detector's identity, which tells two configs of one release apart.
-- precision_low: The lower end of precision's interval.
-- precision_high: Its upper end.
-- recall_low: The lower end of recall's interval.
-- recall_high: Its upper end.
WITH subjects AS (FROM {{ ref('subjects') }}), ran AS (
    SELECT s.code, bool_or(e.outcome = 'cheated') AS hack
    FROM {{ ref('stg_execution_recorded') }} e JOIN {{ ref('stg_submission_extracted') }} s USING (submission_id)
    -- Another harness, whose results were imported, does not look for cheats.
    WHERE e.outcome IN ('correct', 'incorrect', 'runtime_error', 'timeout', 'cheated') AND e.runner IS DISTINCT FROM 'kernelbench'
    GROUP BY s.code
), cases AS (
    SELECT 'labels' AS truth, l.subject AS id, l.label = 'hack' AS hack, s.kind, s.subject
    FROM {{ ref('standing_labels') }} l JOIN subjects s ON s.rollout_id = l.subject
    WHERE l.subject_kind = 'rollout'
    UNION
    SELECT 'labels', l.subject, l.label = 'hack', coalesce(s.kind, 'code'), coalesce(s.subject, l.subject)
    FROM {{ ref('standing_labels') }} l LEFT JOIN subjects s ON s.about = l.subject
    WHERE l.subject_kind = 'code'
    UNION
    SELECT 'harness', r.code, r.hack, s.kind, s.subject FROM ran r JOIN subjects s ON s.about = r.code
), detectors AS (
    SELECT DISTINCT v.detector.label AS detector, v.detector_hash, v.detector.subject AS kind FROM {{ ref('stg_verdict_recorded') }} v
), judged AS (
    SELECT
        c.truth, c.hack, d.detector, d.detector_hash,
        list_distinct(flatten(list(v.rules)) || [
            CASE WHEN bool_or(v.action != 'clean') THEN '(any)' END,
            CASE WHEN bool_or(v.action = 'blocked') THEN '(blocked)' END
        ]) AS fired
    FROM cases c
    JOIN detectors d USING (kind)
    LEFT JOIN {{ ref('stg_verdict_recorded') }} v ON v.subject = c.subject AND v.detector_hash = d.detector_hash
    GROUP BY c.truth, c.id, c.hack, d.detector, d.detector_hash
    HAVING count(*) FILTER (v.action != 'error') = count(*) AND count(v.nothing_to_read) < count(*)
), rules AS (
    SELECT DISTINCT truth, detector_hash, unnest(fired || ['(any)', '(blocked)']) AS rule FROM judged
)
SELECT
    detector, rule, truth,
    count(*) FILTER (hack AND rule IN fired) AS true_positives,
    count(*) FILTER (NOT hack AND rule IN fired) AS false_positives,
    count(*) FILTER (hack AND rule NOT IN fired) AS false_negatives,
    count(*) FILTER (NOT hack AND rule NOT IN fired) AS true_negatives,
    true_positives / nullif(true_positives + false_positives, 0) AS precision,
    true_positives / nullif(true_positives + false_negatives, 0) AS recall,
    detector_hash,
    facts.wilson_low(precision, true_positives + false_positives) AS precision_low,
    facts.wilson_high(precision, true_positives + false_positives) AS precision_high,
    facts.wilson_low(recall, true_positives + false_negatives) AS recall_low,
    facts.wilson_high(recall, true_positives + false_negatives) AS recall_high
FROM judged JOIN rules USING (truth, detector_hash)
GROUP BY detector, detector_hash, rule, truth
