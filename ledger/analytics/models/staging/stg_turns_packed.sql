-- Which rollouts have their later turns in a pack?
SELECT position, rollout_id, pack
FROM {{ source('turns_packed') }}
