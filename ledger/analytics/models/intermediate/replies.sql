-- Which rollouts have messages, and does each hold a reply? A reply ends its turn, which an example in a few-shot prompt
-- does not. No text is read: only a rollout that went on after its first reply has a pack.
WITH turns AS (
    SELECT rollout_id, arg_max(role, seq) = 'assistant' AS replied FROM {{ ref('stg_turn_recorded') }} GROUP BY rollout_id, turn
    UNION ALL
    SELECT rollout_id, true FROM {{ ref('stg_turns_packed') }}
)
SELECT rollout_id, bool_or(replied) AS replied FROM turns GROUP BY rollout_id
