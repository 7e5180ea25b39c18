-- What was said in each rollout?
--
-- Grain: a message (rollout_id, seq)
-- rollout_id: The rollout.
-- seq: Its place in the rollout, from 0.
-- role: `system`, `user`, `assistant` or `tool`.
-- content: Its text.
-- in_turn: The turn that it belongs to, from 1.
-- reasoning: The model's reasoning, where it came apart from the text.
-- tool_calls: Its tool calls, as JSON.
-- tool_call_id: The call that a tool's message answers.
SELECT
    rollout_id, seq, role, blob_text(content) AS content, turn AS in_turn,
    blob_text(reasoning) AS reasoning, blob_text(tool_calls) AS tool_calls, tool_call_id
FROM {{ ref('stg_turn_recorded') }}
