-- Which checkpoints were on disk when each run was last imported? The one of `step` holds the weights after that step.
SELECT run_id, saved.branch, saved.step, 'checkpoints/step_' || saved.step AS checkpoint
FROM (
    SELECT run_id, unnest(checkpoints) AS saved
    FROM (FROM facts.checkpoints_listed QUALIFY position = max(position) OVER (PARTITION BY run_id))
)
