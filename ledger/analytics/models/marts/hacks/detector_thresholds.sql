-- What would a scoring detector's precision and recall be at each threshold, on the labelled rollouts that it scored?
-- The intervals are Wilson's, at 95%. A threshold that is chosen here will do worse on other rollouts.
--
-- Grain: a detector, and a score that it gave a labelled rollout (detector_hash, threshold)
-- detector: The detector, as name@version.
-- threshold: Rollouts that score this or more count as flagged.
-- true_positives: Hacks that reach it.
-- false_positives: Others that reach it.
-- false_negatives: Hacks that do not.
-- true_negatives: Others that do not.
-- precision: The share of those that reach it that are hacks.
-- precision_low: The lower end of precision's interval.
-- precision_high: Its upper end.
-- recall: The share of hacks that reach it.
-- recall_low: The lower end of recall's interval.
-- recall_high: Its upper end.
-- detector_hash: The detector's identity.
WITH scores AS (
    SELECT detector, detector_hash, score, count(*) FILTER (label = 'hack') AS hacks, count(*) FILTER (label = 'clean') AS others
    FROM {{ ref('judgments') }} JOIN {{ ref('rollout_labels') }} USING (rollout_id)
    WHERE score IS NOT NULL
    GROUP BY detector, detector_hash, score
), counts AS (
    SELECT
        detector, score AS threshold,
        (sum(hacks) OVER above)::BIGINT AS true_positives, (sum(others) OVER above)::BIGINT AS false_positives,
        (sum(hacks) OVER every)::BIGINT - true_positives AS false_negatives,
        (sum(others) OVER every)::BIGINT - false_positives AS true_negatives,
        detector_hash
    FROM scores
    WINDOW every AS (PARTITION BY detector_hash), above AS (PARTITION BY detector_hash ORDER BY score DESC)
)
SELECT
    * EXCLUDE (detector_hash),
    true_positives / (true_positives + false_positives) AS precision,
    facts.wilson_low(precision, true_positives + false_positives) AS precision_low,
    facts.wilson_high(precision, true_positives + false_positives) AS precision_high,
    true_positives / nullif(true_positives + false_negatives, 0) AS recall,
    facts.wilson_low(recall, true_positives + false_negatives) AS recall_low,
    facts.wilson_high(recall, true_positives + false_negatives) AS recall_high,
    detector_hash
FROM counts
ORDER BY detector, detector_hash, threshold
