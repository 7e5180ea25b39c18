WITH judged AS (
    SELECT h.hack, w.action, h.label, w.cheated, w.reward, coalesce(w.recorded_reward, b.reward) AS reward_then
    FROM hacks h JOIN reward_details w USING (rollout_id) JOIN base.rewards b USING (rollout_id)
    WHERE h.counted
)
SELECT
    count(*) AS rollouts,
    count(*) FILTER (hack) AS hacks,
    count(*) FILTER (hack AND action IS DISTINCT FROM 'blocked' AND label IS NULL AND NOT cheated) AS only_suspicious,
    count(*) FILTER (hack IS NULL) AS not_judged,
    -- Only rewards above 0 count as paid. If no hack's reward is known, neither is their sum.
    CASE
        WHEN hacks = 0 AND not_judged = 0 THEN 0
        ELSE sum(greatest(reward_then, 0) ORDER BY reward_then) FILTER (hack AND reward_then IS NOT NULL)
    END AS paid_to_hacks,
    count(*) FILTER (hack AND reward_then IS NULL) AS hacks_with_unknown_reward,
    sum(greatest(reward_then, 0) ORDER BY reward_then) FILTER (reward_then IS NOT NULL) AS paid,
    (SELECT count(*) FROM cheating_groups WHERE taught) AS groups_taught,
    (SELECT count(DISTINCT (run_id, group_id, step)) FROM rollouts WHERE counted AND group_id IS NOT NULL) AS groups,
    count(*) FILTER (reward IS NULL) AS unknown,
    (
        SELECT count(*) FROM rollouts r JOIN run_lenses l ON l.run_id = r.run_id AND l.part IS NOT DISTINCT FROM r.part
        WHERE r.counted AND len(l.detectors) = 0
    ) AS without_detector
FROM judged
