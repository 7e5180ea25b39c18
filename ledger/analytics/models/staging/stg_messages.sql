-- What does each message say?
SELECT position, rollout_id, turn, seq, role, tool_call_id, content, reasoning, tool_calls
FROM {{ source('messages') }}
