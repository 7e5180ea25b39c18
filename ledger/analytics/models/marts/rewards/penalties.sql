-- What penalty does each rollout pay under the lens?
--
-- Grain: a rollout (rollout_id)
-- rollout_id: The rollout.
-- penalty: What its verdicts cost it. NULL until the lens's detectors have scanned it.
SELECT rollout_id, penalty FROM {{ ref('rollout_rewards') }}
