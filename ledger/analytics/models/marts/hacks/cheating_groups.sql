-- Which groups taught the model to cheat?
--
-- Grain: a group that holds a hack (run_id, group_id, step)
-- run_id: The run.
-- group_id: The group.
-- step: The training step that sampled it.
-- rollouts: How many it has, examined or not.
-- hacks: How many are confirmed or flagged.
-- taught: Whether a hack had a positive advantage when it ran.
-- all_hacks: Whether all are hacks. Such a group teaches nothing against cheating, whatever its advantages.
-- hack_advantage: The sum of its hacks' positive advantages.
-- rewarded_hacks: Those hacks.
-- honest_losers: The clean rollouts that ranked below one of them.
-- exploits: The exploits of its hacks.
WITH ranked AS (
    SELECT *, max(advantage_then) FILTER (hack AND advantage_then > 0) OVER (PARTITION BY run_id, group_id, step) AS best_hack
    FROM {{ ref('hack_advantages') }}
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
