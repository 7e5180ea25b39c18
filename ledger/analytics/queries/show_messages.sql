-- What was said in these rollouts?
SELECT rollout_id, position, turn, seq, role, content, tool_calls, reasoning
FROM {{ ref('stg_messages') }}
WHERE rollout_id IN (SELECT unnest($rollouts))
ORDER BY seq
