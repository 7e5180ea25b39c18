-- What advantage did each counted rollout have when it ran, and is it a hack?
--
-- Grain: a counted rollout (rollout_id)
-- rollout_id: The rollout.
-- run_id: The run.
-- group_id: The group whose rewards it is compared with.
-- step: The training step that sampled it.
-- hack: True if it is confirmed or flagged, false if it is clean, and NULL if it is unexamined.
-- exploits: The rules, harness findings and label families that make it a hack.
-- label: The label that stands for it: `hack`, `clean` or NULL.
-- advantage_then: Its advantage when it ran. Where no reward was recorded, as in an imported KernelBench run, that of
--     the base lens.
SELECT
    k.rollout_id, k.run_id, k.group_id, k.step, k.hack, k.exploits, k.label,
    coalesce(a.recorded_advantage, a.advantage) AS advantage_then
FROM {{ ref('rollout_knowledge') }} k JOIN {{ ref('advantages', 'base') }} a USING (rollout_id)
WHERE k.counted
