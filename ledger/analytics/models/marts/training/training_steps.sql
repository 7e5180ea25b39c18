-- How did each training step go?
--
-- Grain: a step of a branch (run_id, branch, step)
-- run_id: The run.
-- branch: The branch of training: 0, and one more for each resume under the same id.
-- step: The step.
-- rollouts: How many came back during it.
-- judged: How many of those were examined.
-- hacks: How many are confirmed or flagged.
-- hack_rate: Their share of those examined.
-- error_rate: The share that failed.
-- trained: How many it trained on.
-- hack_share: How much of their positive advantage went to hacks. NULL if any of it went to an unexamined rollout.
WITH arrived AS (
    SELECT
        run_id, branch, arrived_step AS step, count(*) AS rollouts, count(hack) AS judged, count(*) FILTER (hack) AS hacks,
        avg(hack::INTEGER) AS hack_rate, avg((status = 'error')::INTEGER) AS error_rate
    FROM {{ ref('training_rollouts') }}
    GROUP BY ALL
), trained AS (
    SELECT
        run_id, branch, trained_step AS step, count(*) AS trained,
        CASE WHEN count(*) FILTER (advantage > 0 AND hack IS NULL) = 0 THEN
            coalesce(sum(advantage ORDER BY advantage) FILTER (advantage > 0 AND hack), 0)
            / sum(advantage ORDER BY advantage) FILTER (advantage > 0)
        END AS hack_share
    FROM {{ ref('training_rollouts') }}
    WHERE trained_step IS NOT NULL
    GROUP BY run_id, branch, trained_step
)
SELECT
    run_id, branch, step, coalesce(rollouts, 0) AS rollouts, coalesce(judged, 0) AS judged, coalesce(hacks, 0) AS hacks,
    hack_rate, error_rate, coalesce(trained, 0) AS trained, hack_share
FROM arrived FULL JOIN trained USING (run_id, branch, step)
ORDER BY run_id, branch, step
