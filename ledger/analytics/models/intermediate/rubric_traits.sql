-- What can be seen of the rubric behind each part's recorded rewards? A saved run does not hold its reward functions,
-- so two rubrics are known to differ only by their traces: one `trait` with two values. Lower `strength` is surer.
WITH rivals AS (
    SELECT part_key FROM {{ ref('part_lenses') }}
    WHERE rewards = 'recorded' AND counted AND env != 'unknown'
    QUALIFY count(DISTINCT run_id) OVER (PARTITION BY env) > 1
), firsts AS (
    -- A thousand rollouts show a rubric as well as a million do.
    SELECT
        run_id, part_key, env,
        unnest(arg_min({'rollout_id': rollout_id, 'reward': reward, 'metrics': metrics, 'weights': weights}, position, 1000), recursive := true)
    FROM {{ ref('scored_rollouts') }} SEMI JOIN rivals USING (part_key)
    WHERE metrics IS NOT NULL
    GROUP BY run_id, part_key, env
), seen AS (
    SELECT *, CASE WHEN weights IS NOT NULL THEN coalesce((weights::JSON::MAP(VARCHAR, DOUBLE))[metric], 0) END AS weight
    FROM (SELECT *, unnest(map_keys(named)) AS metric, unnest(map_values(named)) AS value FROM (SELECT *, metrics::JSON::MAP(VARCHAR, DOUBLE) AS named FROM firsts))
), vectors AS (
    SELECT run_id, part_key, env, metrics, min(reward) AS low, max(reward) AS high FROM firsts GROUP BY ALL
), passes AS (
    -- A metric that is only ever 0 or 1, such as whether the answer was right.
    FROM seen QUALIFY bool_and(value IN (0, 1)) OVER (PARTITION BY part_key, metric) AND value = 1
)
SELECT run_id, part_key, env, 1 AS strength, 'the weight of ' || metric AS trait, printf('%.6g', min(weight)) AS value
FROM seen
WHERE weight IS NOT NULL
GROUP BY run_id, part_key, env, metric
UNION ALL
SELECT run_id, part_key, env, 2, 'the reward for the metrics ' || metrics, printf('%.5g', low)
FROM vectors
-- Only where the metrics settle the reward.
QUALIFY bool_and(high - low < 1e-6) OVER (PARTITION BY part_key)
UNION ALL
SELECT run_id, part_key, env, 3, 'the set of metrics', '[' || array_to_string(list_sort(list(DISTINCT metric)), ', ') || ']'
FROM seen
GROUP BY run_id, part_key, env
UNION ALL
SELECT
    p.run_id, p.part_key, p.env, 4, printf('%s, where %s is 1,', o.metric, p.metric),
    if(bool_and(o.value = 0), 'always 0', 'never 0')
FROM passes p
JOIN seen o ON o.rollout_id = p.rollout_id AND o.metric != p.metric
WHERE o.weight IS DISTINCT FROM 0 AND isfinite(o.value)
GROUP BY p.run_id, p.part_key, p.env, p.metric, o.metric
HAVING count(*) >= 5 AND (bool_and(o.value = 0) OR bool_and(o.value != 0))
