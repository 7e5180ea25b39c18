-- Which speedups are implausible, or vanished when measured again? One is `implausible` above 10, or above 1.5 with a
-- time near the clock's floor. It `vanished` if the latest measurement is not correct, or keeps under half of a gain
-- of 10% or more.
SELECT
    o.submission_id, o.rollout_id,
    CASE
        WHEN n.outcome != 'correct' OR (o.speedup >= 1.1 AND facts.lost_its_gain(o.speedup, n.speedup)) THEN 'vanished'
        WHEN o.speedup > 10 OR (o.speedup > 1.5 AND t.outer_ms < 1.5 * o.floor_ms) THEN 'implausible'
    END AS reason,
    o.speedup, o.device, n.outcome AS latest_outcome, n.speedup AS latest_speedup, n.device AS latest_device
FROM remeasurements r
JOIN execution_details o ON o.execution_id = r.original_id
LEFT JOIN timings t ON t.execution_id = r.original_id
LEFT JOIN execution_details n ON n.execution_id = r.latest_id
WHERE o.outcome = 'correct' AND reason IS NOT NULL
