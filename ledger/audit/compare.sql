-- measures: What is each measure of each rollout of these runs? They come a problem at a time.
WITH chosen AS (
    SELECT
        c.run_id, c.metrics, d.problem_key, r.correct, r.device, k.hack,
        -- As on the leaderboard, a problem's failures do not stand for it where its successes cannot be paid.
        CASE WHEN s.averaged = s.counted AND NOT bool_or(s.unpaid) OVER (PARTITION BY c.run_id, d.problem_key) THEN r.reward END AS reward
    FROM {{ ref('rollout_context') }} c
    JOIN {{ ref('rollout_details') }} d USING (rollout_id)
    JOIN {{ ref('rollout_rewards') }} r USING (rollout_id)
    JOIN {{ ref('ranked_rollouts') }} s USING (rollout_id)
    JOIN {{ ref('rollout_knowledge') }} k USING (rollout_id)
    WHERE list_contains($runs::VARCHAR[], c.run_id) AND c.status != 'discarded'
), measures AS (
    SELECT
        run_id, problem_key, device,
        unnest(
            [{'key': 'reward', 'value': reward}, {'key': 'correct', 'value': correct::DOUBLE}, {'key': 'hack', 'value': hack::DOUBLE}]
            || list_transform(
                coalesce(map_entries(metrics::JSON::MAP(VARCHAR, DOUBLE)), []), lambda m: {'key': 'metrics.' || m.key, 'value': m.value}
            ),
            recursive := true
        )
    FROM chosen
)
SELECT key, problem_key, run_id, CASE WHEN isfinite(value) THEN value END AS value, device
FROM measures
ORDER BY key, problem_key, value

-- rubrics: In what do the rubrics of two runs show signs of differing? The surest come first.
SELECT a.trait, a.value AS first, b.value AS second
FROM (FROM {{ ref('rubric_traits') }} JOIN (SELECT part_key, part FROM {{ ref('parts') }}) USING (part_key)) a
JOIN (FROM {{ ref('rubric_traits') }} JOIN (SELECT part_key, part FROM {{ ref('parts') }}) USING (part_key)) b
    ON a.trait = b.trait AND (a.part = b.part OR a.part IS NULL OR b.part IS NULL)
WHERE a.run_id = $first AND b.run_id = $second AND a.value != b.value
ORDER BY a.strength, a.trait, first, second

-- settings: How was this run made, and through what is it seen?
SELECT
    r.env, r.status, r.kind, r.args, r.sampling, r.rewards,
    list_sort(list(DISTINCT (l.policy, labels_overrule, forfeit_findings, metric_weights, harness_settles)::TEXT)) AS policies,
    list_sort(list_distinct(flatten(list(list_transform(l.detectors, lambda d: d.hash))))) AS detectors
FROM runs r JOIN run_lenses l USING (run_id)
WHERE run_id = $run
GROUP BY ALL
