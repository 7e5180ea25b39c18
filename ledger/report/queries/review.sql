SELECT
    a.rollout_id, a.hack, a.exploits, a.label, a.advantage_then, coalesce(w.recorded_reward, b.reward) AS reward_then,
    CASE
        WHEN a.hack THEN 'hack'
        WHEN w.reward IS DISTINCT FROM b.reward THEN 'reward changed'
        WHEN a.rollout_id IN (SELECT rollout_id FROM suspect_speedups) THEN 'suspect speedup'
        WHEN a.rollout_id IN (SELECT rollout_id FROM review_queue) THEN 'detectors disagree'
    END AS why
FROM hack_advantages a JOIN rewards w USING (rollout_id) JOIN base.rewards b USING (rollout_id)
-- After those, the ten best rewards: an unknown cheat would be among them.
QUALIFY why IS NOT NULL OR (w.reward > 0 AND row_number() OVER (PARTITION BY why ORDER BY w.reward DESC NULLS LAST, a.rollout_id) <= 10)
ORDER BY why IS NULL, a.hack IS NOT true, why IS NOT NULL AND a.advantage_then > 0 DESC NULLS LAST, reward_then DESC NULLS LAST, a.rollout_id
