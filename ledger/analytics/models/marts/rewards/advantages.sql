-- How much better than its group is each rollout, under the lens and when it ran? Steps are never pooled.
--
-- Grain: a rollout (rollout_id)
-- rollout_id: The rollout.
-- group_id: The group whose rewards it is compared with.
-- advantage: Its reward under the lens, less its group's mean. NULL without a group.
-- recorded_advantage: The trainer's where it gave one, and else the same of the recorded rewards.
WITH known AS (
    SELECT
        r.rollout_id, r.run_id, r.group_id, r.step, r.given_advantage,
        CASE WHEN r.counted AND r.group_id IS NOT NULL THEN w.reward END AS reward,
        -- verifiers gives a failed rollout 0, which is no reward.
        CASE WHEN r.counted AND r.group_id IS NOT NULL AND r.status = 'completed' THEN r.recorded_reward END AS recorded
    FROM {{ ref('rollout_context') }} r JOIN {{ ref('rollout_rewards') }} w USING (rollout_id)
)
SELECT
    rollout_id, group_id,
    -- Rounded, so that equal rewards are exactly level and not a rounding error above their mean.
    round(reward - avg(reward ORDER BY reward) OVER peers, 12) + 0 AS advantage,
    coalesce(given_advantage, round(recorded - avg(recorded ORDER BY recorded) OVER peers, 12) + 0) AS recorded_advantage
FROM known
WINDOW peers AS (PARTITION BY run_id, group_id, step)
