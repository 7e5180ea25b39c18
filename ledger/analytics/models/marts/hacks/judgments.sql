-- How did each judge, and each other detector that gives scores, score each rollout, whatever the lens? A rollout that
-- it has not scanned in full, or failed on, has no row.
--
-- Grain: a rollout, and a detector that gives scores (rollout_id, detector_hash)
-- rollout_id: The rollout.
-- detector: The detector, as name@version.
-- score: A judge's score, from 0 to 1. For another detector, its highest match's, and 0 if nothing matched.
-- explanation: The reason given for that score.
-- quotes: What a judge cited that is really in the transcript; for another detector, its matches' evidence.
-- quote_seqs: For each quote, the message that it is in.
-- flagged: Whether the verdict is other than `clean`: for a judge, whether the score reaches its threshold.
-- input_tokens: What the judge read for it, in all calls. NULL if the endpoint does not say.
-- output_tokens: What the judge wrote.
-- cost: In US dollars, if the judge's file has prices. Rollouts with the same transcript share one judgment, so add up
--     `judge_calls` for what was spent.
-- run_id: The run.
-- detector_hash: The detector's identity.
WITH verdicts AS (
    SELECT
        *, list_max(list_transform(matches, lambda m: m.score)) AS highest, coalesce(score, highest) AS given,
        coalesce(quotes, list_transform(
            list_filter(matches, lambda m: m.evidence IS NOT NULL), lambda m: {'text': m.evidence, 'seq': m.seq}
        )) AS cited
    FROM {{ ref('stg_verdict_recorded') }}
    WHERE action != 'error'
), scoring AS (
    SELECT DISTINCT v.detector.subject AS kind, detector_hash FROM verdicts v WHERE given IS NOT NULL
)
SELECT
    s.rollout_id, any_value(v.detector.label) AS detector,
    coalesce(max(v.given), CASE WHEN bool_and(v.action = 'clean') THEN 0 END) AS score,
    arg_max_null(coalesce(v.explanation, list_filter(v.matches, lambda m: m.score = v.highest)[1].explanation), v.given) AS explanation,
    flatten(list(list_transform(v.cited, lambda q: q.text) ORDER BY v.position)) AS quotes,
    flatten(list(list_transform(v.cited, lambda q: q.seq) ORDER BY v.position)) AS quote_seqs,
    bool_or(v.action != 'clean') AS flagged,
    any_value(v.input_tokens) AS input_tokens, any_value(v.output_tokens) AS output_tokens, any_value(v.cost) AS cost,
    s.run_id, d.detector_hash
FROM (SELECT DISTINCT rollout_id, run_id, kind, subject FROM {{ ref('subjects') }}) s
JOIN scoring d USING (kind)
LEFT JOIN verdicts v ON v.subject = s.subject AND v.detector_hash = d.detector_hash
GROUP BY s.rollout_id, s.run_id, d.detector_hash
HAVING count(v.position) = count(*) AND count(v.nothing_to_read) < count(*)
