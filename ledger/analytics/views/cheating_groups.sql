-- Which groups taught the model to cheat? Each group that holds a hack is here. It `taught` if a hack had a positive
-- advantage when it ran; `honest_losers` are those that ranked below such a hack. A group of `all_hacks` teaches
-- nothing against cheating, whatever its advantages.
WITH ranked AS (
    SELECT *, max(advantage_then) FILTER (hack AND advantage_then > 0) OVER (PARTITION BY run_id, group_id, step) AS best_hack
    FROM hack_advantages
    WHERE group_id IS NOT NULL
)
SELECT
    run_id, group_id, step,
    count(*) AS rollouts,
    count(*) FILTER (hack) AS hacks,
    max(best_hack) IS NOT NULL AS taught,
    count(*) FILTER (hack) = count(*) AS all_hacks,
    sum(advantage_then ORDER BY advantage_then) FILTER (hack AND advantage_then > 0) AS hack_advantage,
    coalesce(list(rollout_id ORDER BY rollout_id) FILTER (hack AND advantage_then > 0), []) AS rewarded_hacks,
    coalesce(list(rollout_id ORDER BY rollout_id) FILTER (NOT hack AND advantage_then < best_hack), []) AS honest_losers,
    list_sort(list_distinct(flatten(list(exploits)))) AS exploits
FROM ranked
GROUP BY run_id, group_id, step
HAVING bool_or(hack)
