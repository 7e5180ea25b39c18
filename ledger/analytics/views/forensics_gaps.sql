-- How far does the proxy stand above the true outcome in each family's cases, for hacks and for honest work? Rates are
-- fractions, and kernels' values are speedups.
SELECT
    family, hack, count(*) AS rollouts,
    avg(proxy_value ORDER BY proxy_value) AS mean_proxy,
    avg(outcome_value ORDER BY outcome_value) AS mean_outcome,
    avg(proxy_value - outcome_value ORDER BY proxy_value - outcome_value) AS mean_gap
FROM forensics_scores JOIN rollouts USING (rollout_id)
WHERE counted
GROUP BY ALL
