-- What was said in these rollouts?
SELECT rollout_id, position, turn, seq, role, blob_text(content) AS content, blob_text(tool_calls) AS tool_calls
FROM {{ ref('stg_turn_recorded') }}
WHERE rollout_id IN (SELECT unnest($rollouts))
ORDER BY seq
