-- Each message of the `turn_recorded` events.
SELECT position, rollout_id, turn, seq, role, content, reasoning, tool_calls, tool_call_id, parts
FROM {{ source('turn_recorded') }}
