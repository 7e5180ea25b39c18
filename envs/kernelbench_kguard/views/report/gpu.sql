SELECT
    sum(spent_seconds ORDER BY spent_seconds) AS spent,
    sum(saved_by_cache_seconds ORDER BY saved_by_cache_seconds) AS saved_by_cache,
    sum(saved_by_build_seconds ORDER BY saved_by_build_seconds) AS saved_by_building_on_a_cpu,
    sum(saved_by_gate_seconds ORDER BY saved_by_gate_seconds) AS saved_by_the_gate
FROM gpu_usage
WHERE run_id IN (SELECT run_id FROM rollouts WHERE counted)
HAVING coalesce(spent, saved_by_cache, saved_by_building_on_a_cpu) IS NOT NULL
