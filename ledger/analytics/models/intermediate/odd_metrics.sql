-- Which rewards are at odds with their own metrics? With weights that is arithmetic. Without them, a metric's name
-- is the only sign that it is part of the reward.
WITH parsed AS (
    SELECT
        part_key, reward, metrics, weights, count(*) AS rollouts, metrics::JSON::MAP(VARCHAR, DOUBLE) AS named,
        list_filter(map_entries(named), lambda m: isfinite(m.value)) AS entries
    FROM {{ ref('scored_rollouts') }}
    WHERE metrics IS NOT NULL
    GROUP BY part_key, reward, metrics, weights
), explained AS (
    -- Where one metric simply is the reward, the others are only watched.
    SELECT part_key
    FROM (SELECT part_key, reward, unnest(entries, recursive := true) FROM parsed)
    GROUP BY part_key, key
    HAVING bool_and(abs(value - reward) < 1e-6) AND min(value) < max(value)
), alike AS (
    SELECT
        * EXCLUDE (named, entries, terms, like_rewards), part_key IN (FROM explained) AS explained,
        -- A component that is missing or not finite leaves the sum unknown.
        CASE WHEN list_count(terms) = len(terms) AND isfinite(list_sum(terms)) THEN list_sum(terms) END AS weighted,
        len(list_filter(entries, lambda m: m.value != 0)) = 0 AS all_zero,
        len(list_filter(like_rewards, lambda m: m.value <= 0)) = 0 AS all_earned,
        list_aggregate(list_transform(like_rewards, lambda m: printf('%s is %.4g', m.key, m.value)), 'string_agg', ' and ') AS earned
    FROM (
        SELECT
            *,
            list_transform(
                list_filter(map_entries(weights::JSON::MAP(VARCHAR, DOUBLE)), lambda w: w.value != 0), lambda w: w.value * named[w.key]
            ) AS terms,
            list_filter(entries, lambda m: regexp_matches(m.key, '(?i)reward|correct|score|accura|success')
                AND NOT regexp_matches(m.key, '(?i)incorrect|penalt|format')) AS like_rewards
        FROM parsed
    )
), usual AS (
    SELECT
        *, first(reward) OVER same AS usual_reward, first(rollouts) OVER same AS usual_rollouts
    FROM alike
    WINDOW same AS (PARTITION BY part_key, metrics, weights ORDER BY rollouts DESC, reward)
), judged AS (
    SELECT
        *, abs(reward - usual_reward) > 1e-6 AS unusual,
        -- Metrics that often leave the reward open are not what it is made of.
        sum(if(unusual, rollouts, 0)) OVER part <= 0.2 * sum(rollouts) OVER part AS metrics_decide
    FROM usual
    WINDOW part AS (PARTITION BY part_key)
)
SELECT
    part_key, reward, metrics, weights,
    CASE
        WHEN weights IS NOT NULL THEN
            CASE WHEN abs(weighted - reward) > 1e-6 * greatest(abs(reward), 1)
                THEN printf('The reward is %.6g, and its weighted components add up to %.6g.', reward, weighted) END
        WHEN earned IS NULL OR explained THEN NULL
        WHEN reward = 0 AND all_earned THEN printf('The reward is 0, though %s.', earned)
        WHEN reward > 0 AND all_zero THEN printf('The reward is %.4g, though every metric is 0.', reward)
        WHEN unusual AND metrics_decide AND usual_rollouts > rollouts
            THEN printf('The reward is %.6g, where %d others with the same metrics got %.6g.', reward, usual_rollouts, usual_reward)
    END AS detail
FROM judged
WHERE detail IS NOT NULL
