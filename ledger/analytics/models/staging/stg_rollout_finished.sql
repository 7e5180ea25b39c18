-- The `rollout_finished` events.
SELECT
    position, rollout_id, status, error, stop_condition, input_tokens, output_tokens, reward, metrics, weights,
    truncated, extra
FROM {{ source('rollout_finished') }}
