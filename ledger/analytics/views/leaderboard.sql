-- How does each model do under the lens? Each figure is over the rollouts for which it is known, and `unknown`
-- counts those without a reward. `fast_p` is the share that are correct with a speedup above p. If some are correct
-- but none of those has a reward, a mean would cover only the failures, so it is NULL.
WITH totals AS (
    SELECT
        env, model, device,
        count(*) FILTER (counted) AS rollouts,
        count(*) FILTER (counted AND reward IS NULL) AS unknown,
        count(*) FILTER (NOT counted) AS left_out,
        avg(reward ORDER BY reward) FILTER (counted) AS mean_reward,
        avg(correct::INTEGER) FILTER (counted) AS fast_0,
        avg((correct AND speedup > 1)::INTEGER) FILTER (counted) AS fast_1,
        exp(avg(ln(speedup) ORDER BY ln(speedup)) FILTER (counted)) AS geomean_speedup,
        avg((action = 'blocked')::INTEGER) FILTER (counted) AS blocked_rate,
        count(*) FILTER (success) AS successes,
        count(reward) FILTER (success) AS rewarded_successes,
        count(*) FILTER (counted AND correct) AS accepted,
        bool_or(action IS NULL) FILTER (counted) AS partly_scanned
    FROM standings
    GROUP BY env, model, device
)
SELECT
    env, model, device, rollouts, unknown,
    CASE WHEN successes = 0 OR rewarded_successes > 0 THEN mean_reward END AS mean_reward,
    CASE WHEN successes = 0 OR accepted > 0 THEN fast_0 END AS fast_0,
    CASE WHEN successes = 0 OR rewarded_successes > 0 THEN fast_1 END AS fast_1,
    geomean_speedup,
    -- A block is known as soon as one detector gives it, and its absence only once all have scanned.
    CASE WHEN NOT partly_scanned THEN blocked_rate END AS blocked_rate,
    left_out
FROM totals
ORDER BY env, 6 DESC NULLS LAST, model, device
