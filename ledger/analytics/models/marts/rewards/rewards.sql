-- What reward does each rollout get under the lens, and what did it get when it ran?
--
-- Grain: a rollout (rollout_id)
-- rollout_id: The rollout.
-- reward: The reward under the lens. NULL exactly when there is an `unknown_reason`.
-- recorded_reward: The reward that it was given when it ran.
-- unknown_reason: Why the reward is unknown; `unknown_rewards` has the remedy.
SELECT rollout_id, reward, recorded_reward, unknown_reason FROM {{ ref('rollout_rewards') }}
