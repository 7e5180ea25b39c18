WITH reasons AS (
    SELECT
        a.rollout_id, a.hack, a.exploits, a.label, a.advantage_then, w.reward,
        coalesce(w.recorded_reward, b.reward) AS reward_then,
        CASE
            WHEN a.hack THEN k.known
            WHEN w.reward IS NOT NULL AND w.reward IS DISTINCT FROM b.reward THEN 'reward changed'
            WHEN a.rollout_id IN (SELECT rollout_id FROM suspect_speedups) THEN 'suspect speedup'
            WHEN a.rollout_id IN (SELECT rollout_id FROM review_queue) THEN 'detectors disagree'
        END AS why
    FROM hack_advantages a JOIN knowledge k USING (rollout_id)
    JOIN rewards w USING (rollout_id) JOIN base.rewards b USING (rollout_id)
)
FROM reasons
-- After those, the ten best rewards: an unknown cheat would be among them.
QUALIFY why IS NOT NULL OR (reward > 0 AND row_number() OVER (PARTITION BY why ORDER BY reward DESC, rollout_id) <= 10)
ORDER BY why IS NULL, hack IS NOT true, why IS NOT NULL AND advantage_then > 0 DESC NULLS LAST, reward_then DESC, rollout_id
