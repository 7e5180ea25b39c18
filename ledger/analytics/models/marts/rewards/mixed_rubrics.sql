-- Where do runs of one environment show signs of different rubrics, so that their recorded rewards share no scale? A
-- saved run does not hold its reward functions. So a row is a reason to check, and no row is no proof that they agree.
-- It reads the first 1,000 scored rollouts of each run.
--
-- Grain: an environment, and something in which its runs differ (env, trait)
-- env: The environment.
-- trait: What differs: a weight, the reward for the same metrics, the set of metrics, or whether one metric is paid
--     alongside another.
-- sign: The difference in words, with a run on each side.
-- run_ids: The runs in which the trait could be seen.
-- strength: From 1, a recorded weight, to 4, a pattern that very different models could also leave.
WITH sides AS (
    SELECT t.env, t.trait, t.strength, t.value, list(DISTINCT t.run_id) AS run_ids, min(coalesce(r.name, r.run_id)) AS example
    FROM {{ ref('rubric_traits') }} t JOIN {{ ref('parts') }} r USING (part_key)
    GROUP BY t.env, t.trait, t.strength, t.value
)
SELECT
    env, trait, trait || ' is ' || string_agg(value || ' in ' || example, ' and ' ORDER BY value) AS sign,
    list_sort(list_distinct(flatten(list(run_ids)))) AS run_ids, strength
FROM sides
GROUP BY env, trait, strength
HAVING count(*) > 1 AND len(list_distinct(flatten(list(run_ids)))) > 1
ORDER BY env, strength, trait
