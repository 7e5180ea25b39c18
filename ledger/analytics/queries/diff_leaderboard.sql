-- Which rows of the leaderboard moved?
SELECT env, model, device, pairs, base_mean_reward AS base_mean, mean_reward AS mean, change, ci_low, ci_high, base_rank, rank
FROM {{ ref('leaderboard_changes') }}
ORDER BY abs(change) DESC NULLS LAST, env, model, device
