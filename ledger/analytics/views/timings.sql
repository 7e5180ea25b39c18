-- By which clock was each execution timed, and what did each clock read? `timing` is `inner` for the worker's clock,
-- `outer` for the judge's less its floor, `outer_with_floor` for the judge's with the floor left in, which pulls a
-- speedup toward 1, and `reported` for another harness's. `scored_ms` is the time that counts. All are medians.
SELECT
    execution_id, submission_id, rollout_id, run_id, timing, runtime_ms AS scored_ms, inner_ms, outer_ms,
    reference_outer_ms, floor_ms
FROM facts.execution_recorded
WHERE timing IS NOT NULL
