-- Which rollouts are in each branch's history? One that a parent trained on after the fork was not trained on here.
SELECT
    l.run_id, l.branch, t.rollout_id, t.step, t.known, t.hack, t.advantage,
    CASE WHEN t.hack THEN ['(any)'] || t.exploits ELSE [] END AS exploits,
    CASE WHEN t.trained_step <= l.until_step THEN t.trained_step END AS trained_step
FROM {{ ref('lineages') }} l
JOIN {{ ref('training_rollouts') }} t ON t.run_id = l.source_run_id AND t.branch = l.source_branch AND t.arrived_step <= l.until_step
