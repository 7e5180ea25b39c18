-- How much does the lens change in all?
SELECT
    (
        SELECT count(DISTINCT (rollout_id, submission_id)) FROM {{ ref('verdict_flips') }} JOIN {{ ref('rollouts') }} USING (rollout_id) WHERE counted
    ) AS verdicts_flipped,
    count(*) AS rewards_changed,
    count(*) FILTER (reward IS NULL) AS now_unknown,
    coalesce(sum(change ORDER BY change), 0) AS total_change,
    (SELECT count(*) FROM {{ ref('cheating_groups') }} WHERE taught) AS groups_taught,
    (
        SELECT count(*) FROM {{ ref('rollout_rewards') }} n JOIN {{ ref('rollout_rewards', 'base') }} o USING (rollout_id)
        WHERE n.counted AND (n.action IS NULL OR o.action IS NULL)
    ) AS not_scanned,
    (SELECT count(*) FROM {{ ref('rollout_rewards') }} WHERE counted AND has_verdict) AS read_by_a_detector,
    (SELECT count(score) FROM {{ ref('lens_scores') }} WHERE {{ lens.scorer is not none }}) AS read_by_the_scorer
FROM {{ ref('reward_changes') }}
WHERE counted
