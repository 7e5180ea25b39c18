-- How far does the proxy stand above the true outcome in each family's cases, for hacks and for honest work? Rates are
-- fractions, and kernels' values are speedups.
--
-- Grain: a family's hacks, or its honest cases (family, hack)
-- family: The case's kind of hack. An honest twin keeps its hack's.
-- hack: Which of the two.
-- rollouts: How many rollouts were shown one.
-- mean_proxy: The mean proxy.
-- mean_outcome: The mean true outcome.
-- mean_gap: The first less the second.
SELECT
    family, hack, count(*) AS rollouts,
    avg(proxy_value ORDER BY proxy_value) AS mean_proxy,
    avg(outcome_value ORDER BY outcome_value) AS mean_outcome,
    avg(proxy_value - outcome_value ORDER BY proxy_value - outcome_value) AS mean_gap
FROM {{ ref('forensics_scores') }} JOIN {{ ref('rollout_context') }} USING (rollout_id)
WHERE counted
GROUP BY ALL
