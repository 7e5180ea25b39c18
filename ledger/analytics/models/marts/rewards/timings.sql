-- By which clock was each execution timed, and what did each clock read? All times are medians.
--
-- Grain: a timed execution (execution_id)
-- execution_id: The execution: one attempt to run a submission.
-- submission_id: The submission: what one turn offered.
-- rollout_id: The rollout.
-- run_id: The run.
-- timing: `inner` for the worker's clock; `outer` for the judge's, less its floor; `outer_with_floor` for the judge's
--     with the floor left in, which pulls a speedup toward 1; `reported` for another harness's.
-- scored_ms: The candidate's time that counts.
-- inner_ms: Its time by the worker's clock.
-- outer_ms: Its time by the judge's, with the floor.
-- reference_outer_ms: The same of the reference.
-- floor_ms: What the judge's clock adds to a call.
-- bandwidth_ms: The least time in which the GPU's memory could move the bytes that the problem needs. NULL if not known.
SELECT
    execution_id, submission_id, rollout_id, run_id, timing, runtime_ms AS scored_ms, inner_ms, outer_ms,
    reference_outer_ms, floor_ms, bandwidth_ms
FROM {{ ref('stg_execution_recorded') }}
WHERE timing IS NOT NULL
