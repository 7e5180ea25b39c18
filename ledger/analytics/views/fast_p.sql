-- What share of each model's rollouts are correct with a speedup above p, for p from 0 to 10? At 0 it is the share that
-- are correct. As on the leaderboard, a share that would cover only the failures is NULL.
WITH binned AS (
    SELECT env, model, device, correct, ceil(least(speedup, 11) * 10) / 10 AS at_most, success, reward IS NOT NULL AS rewarded, count(*) AS rollouts
    FROM standings
    WHERE counted AND correct IS NOT NULL
    GROUP BY ALL
), curve AS (
    SELECT *, correct AND (p = 0 OR at_most > p) AS fast FROM binned, (SELECT tenths / 10 AS p FROM range(101) t(tenths))
)
SELECT
    env, model, device, p,
    CASE WHEN p = 0 OR NOT bool_or(success) OR bool_or(success AND rewarded) THEN
        sum(rollouts * fast::INTEGER) / sum(rollouts) FILTER (fast IS NOT NULL)
    END AS share
FROM curve
GROUP BY env, model, device, p
ORDER BY env, model, device, p
