-- Which reference times were supplied for runs that did not measure their own? The last one given stands.
--
-- Grain: a run's problem, on a device (run_id, problem_name, device)
-- run_id: The run.
-- problem_name: The problem's name, if it has one.
-- device: What it was measured on.
-- reference_ms: The reference's time.
SELECT run_id, problem_name, device, arg_max(reference_ms, position) AS reference_ms
FROM {{ ref('stg_baseline_recorded') }}
GROUP BY ALL
