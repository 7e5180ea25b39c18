-- How many replies does each rollout's record hold, and is any more than white space? A reply ends its turn, which an
-- example in a few-shot prompt does not. Only `said` reads text.
WITH turns AS (
    SELECT
        rollout_id, arg_max(role, seq) = 'assistant' AS replied,
        arg_max(tool_calls IS NOT NULL OR regexp_matches(coalesce(content, ''), '\S'), seq) AS said
    FROM {{ ref('messages') }}
    GROUP BY rollout_id, in_turn
)
SELECT rollout_id, count(*) FILTER (replied) AS replies, bool_or(replied AND said) AS said FROM turns GROUP BY rollout_id
