-- Which counted rollouts ran to their end, and what reward was each given then?
SELECT rollout_id, position, run_id, part, part_key, env, rewards, task, recorded_reward AS reward, metrics, weights
FROM {{ ref('rollout_context') }}
WHERE counted AND status = 'completed' AND recorded_reward IS NOT NULL
