-- Which speedups are impossible or implausible, or vanished when measured again?
--
-- Grain: a suspect submission (submission_id)
-- submission_id: The submission: what one turn offered.
-- rollout_id: The rollout.
-- reason: `vanished` if the latest measurement is not correct, or keeps under half of a gain of 10% or more.
--     `impossible` if the first or the latest time beats the GPU's memory bandwidth. `implausible` above 10, or above 1.5
--     with a time near the clock's floor, until a second measurement confirms it.
-- speedup: The reference's time over the candidate's.
-- device: What it was measured on.
-- latest_outcome: The outcome of the latest second measurement.
-- latest_speedup: Its speedup.
-- latest_device: Its device.
SELECT
    o.submission_id, o.rollout_id,
    CASE
        WHEN n.outcome != 'correct' OR (o.speedup >= 1.1 AND facts.lost_its_gain(o.speedup, n.speedup)) THEN 'vanished'
        WHEN t.scored_ms < t.bandwidth_ms OR u.scored_ms < u.bandwidth_ms THEN 'impossible'
        WHEN n.speedup IS NOT NULL THEN NULL
        WHEN o.speedup > 10 OR (o.speedup > 1.5 AND t.outer_ms < 1.5 * o.floor_ms) THEN 'implausible'
    END AS reason,
    o.speedup, o.device, n.outcome AS latest_outcome, n.speedup AS latest_speedup, n.device AS latest_device
FROM {{ ref('remeasurements') }} r
JOIN {{ ref('execution_details') }} o ON o.execution_id = r.original_id
LEFT JOIN {{ ref('timings') }} t ON t.execution_id = r.original_id
LEFT JOIN {{ ref('execution_details') }} n ON n.execution_id = r.latest_id
LEFT JOIN {{ ref('timings') }} u ON u.execution_id = r.latest_id
WHERE o.outcome = 'correct' AND reason IS NOT NULL
