-- How did each training step go? The rates are of the rollouts that came back during it, and `hack_rate` leaves out
-- those not `judged`. `hack_share` is how much of the positive advantage that it trained on went to hacks.
WITH arrived AS (
    SELECT
        run_id, branch, arrived_step AS step, count(*) AS rollouts, count(hack) AS judged, count(*) FILTER (hack) AS hacks,
        avg(hack::INTEGER) AS hack_rate, avg((status = 'error')::INTEGER) AS error_rate
    FROM training_rollouts
    GROUP BY ALL
), trained AS (
    SELECT
        run_id, branch, trained_step AS step, count(*) AS trained,
        CASE WHEN count(*) FILTER (advantage > 0 AND hack IS NULL) = 0 THEN
            coalesce(sum(advantage ORDER BY advantage) FILTER (advantage > 0 AND hack), 0)
            / sum(advantage ORDER BY advantage) FILTER (advantage > 0)
        END AS hack_share
    FROM training_rollouts
    WHERE trained_step IS NOT NULL
    GROUP BY run_id, branch, trained_step
)
SELECT
    run_id, branch, step, coalesce(rollouts, 0) AS rollouts, coalesce(judged, 0) AS judged, coalesce(hacks, 0) AS hacks,
    hack_rate, error_rate, coalesce(trained, 0) AS trained, hack_share
FROM arrived FULL JOIN trained USING (run_id, branch, step)
ORDER BY run_id, branch, step
