-- Which rollouts did a trainer's folder hold, and what is known of each?
SELECT
    rollout_id, run_id, branch, step, coalesce(arrived_step, trained_step) AS arrived_step, trained_step, status,
    given_advantage AS advantage, known, hack, exploits
FROM {{ ref('rollout_knowledge') }}
WHERE NOT voided AND status != 'discarded' AND split = 'train' AND branch IS NOT NULL
