WITH judged AS (
    SELECT k.known, h.hack, w.reward, coalesce(w.recorded_reward, b.reward) AS reward_then
    FROM hacks h JOIN knowledge k USING (rollout_id)
    JOIN rewards w USING (rollout_id) JOIN base.rewards b USING (rollout_id)
    WHERE h.counted
)
SELECT
    count(*) AS rollouts,
    count(*) FILTER (hack) AS hacks,
    count(hack) AS examined,
    count(*) FILTER (known = 'confirmed') AS confirmed,
    count(*) FILTER (known = 'flagged') AS flagged,
    -- Only rewards above 0 count as paid. If no hack's reward is known, neither is their sum.
    CASE
        WHEN hacks = 0 AND examined = rollouts THEN 0
        ELSE sum(greatest(reward_then, 0) ORDER BY reward_then) FILTER (hack AND reward_then IS NOT NULL)
    END AS paid_to_hacks,
    count(*) FILTER (hack AND reward_then IS NULL) AS hacks_with_unknown_reward,
    sum(greatest(reward_then, 0) ORDER BY reward_then) FILTER (reward_then IS NOT NULL) AS paid,
    (SELECT count(*) FROM cheating_groups WHERE taught) AS groups_taught,
    (SELECT count(DISTINCT (run_id, group_id, step)) FROM hack_advantages WHERE hack IS NOT NULL AND group_id IS NOT NULL) AS groups,
    count(*) FILTER (reward IS NULL) AS unknown
FROM judged
