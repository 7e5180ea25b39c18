-- Which rollouts did a trainer's folder hold? With no detector in the lens, one that nothing else marks is not judged.
SELECT
    r.rollout_id, r.run_id, r.branch, r.step, coalesce(r.arrived_step, r.trained_step) AS arrived_step, r.trained_step,
    r.status, r.given_advantage AS advantage, h.exploits,
    CASE WHEN h.hack OR h.label IS NOT NULL OR len(l.detectors) > 0 THEN h.hack END AS hack
FROM rollouts r
JOIN hacks h USING (rollout_id)
JOIN part_lenses l ON l.run_id = r.run_id AND l.part IS NOT DISTINCT FROM r.part
WHERE NOT l.voided AND r.status != 'discarded' AND r.split = 'train' AND r.branch IS NOT NULL
