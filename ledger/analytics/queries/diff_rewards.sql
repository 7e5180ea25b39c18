-- Which rewards moved furthest?
SELECT rollout_id, problem_name, base_reward, reward, change, reason, rules
FROM {{ ref('reward_changes') }}
WHERE counted
ORDER BY abs(change) DESC NULLS LAST, rollout_id
