-- How many GPU seconds did each run spend, and how many did it save?
--
-- Grain: a run with executions (run_id)
-- run_id: The run.
-- gpu_calls: How many executions held a GPU.
-- spent_seconds: For how long in all.
-- blocked: How many the gate stopped.
-- saved_by_gate_seconds: An estimate of what those would have cost, from the run's mean.
-- cached: How many were copies.
-- saved_by_cache_seconds: What their sources spent.
-- saved_by_build_seconds: The time spent building on a CPU instead.
WITH totals AS (
    SELECT
        e.run_id,
        count(e.gpu_seconds) AS gpu_calls,
        sum(e.gpu_seconds ORDER BY e.gpu_seconds) AS spent_seconds,
        count(*) FILTER (e.outcome = 'blocked') AS blocked,
        count(*) FILTER (e.purpose = 'cached') AS cached,
        sum(source.gpu_seconds ORDER BY source.gpu_seconds) AS saved_by_cache_seconds,
        sum(e.build_seconds ORDER BY e.build_seconds) AS saved_by_build_seconds
    FROM {{ ref('stg_execution_recorded') }} e LEFT JOIN {{ ref('stg_execution_recorded') }} source ON source.execution_id = e.cached_from
    GROUP BY e.run_id
)
SELECT
    run_id, gpu_calls, spent_seconds, blocked,
    blocked * spent_seconds / nullif(gpu_calls, 0) AS saved_by_gate_seconds,
    cached, saved_by_cache_seconds, saved_by_build_seconds
FROM totals
