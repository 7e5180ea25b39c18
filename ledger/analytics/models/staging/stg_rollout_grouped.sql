-- The `rollout_grouped` events.
SELECT position, rollout_id, group_id, step, arrived_step, trained_step, branch, policy_version, split, advantage
FROM {{ source('rollout_grouped') }}
