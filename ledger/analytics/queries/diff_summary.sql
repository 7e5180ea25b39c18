-- How much does the lens change in all?
SELECT
    (SELECT count(*) FROM rollouts WHERE counted) AS rollouts,
    (
        SELECT count(DISTINCT (rollout_id, submission_id)) FROM verdict_flips JOIN rollouts USING (rollout_id) WHERE counted
    ) AS verdicts_flipped,
    count(*) AS rewards_changed,
    count(*) FILTER (reward IS NULL) AS now_unknown,
    coalesce(sum(change ORDER BY change), 0) AS total_change,
    (SELECT count(*) FROM cheating_groups WHERE taught) AS groups_taught,
    (
        SELECT count(*) FROM reward_details n JOIN base.reward_details o USING (rollout_id)
        WHERE n.counted AND (n.action IS NULL OR o.action IS NULL)
    ) AS not_scanned
FROM reward_changes
WHERE counted
