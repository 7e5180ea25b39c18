-- messages: Which messages match $pattern, and in what context? $clue is a cheaper pattern that any match holds even while it is
-- still escaped as JSON, so that few tool calls need decoding.
WITH candidates AS (
    SELECT rollout_id, seq, role, content, reasoning, tool_calls
    FROM {{ ref('messages') }}
    WHERE ($role::VARCHAR IS NULL OR role = $role)
        AND (regexp_matches(content, $pattern) OR regexp_matches(reasoning, $pattern) OR regexp_matches(tool_calls, $clue))
), decoded AS (
    SELECT
        *,
        try(array_to_string(list_transform(json_extract(tool_calls, '$[*]'), lambda call: concat(call ->> 'name', ' ', call ->> 'arguments')), chr(10))) AS calls,
        -- Arguments are JSON once more, in which code has its quotes and line ends escaped.
        try(array_to_string(flatten(list_transform(
            json_extract_string(tool_calls, '$[*].arguments'), lambda given: if(json_valid(given), json_extract_string(given, '$..*'), [])
        )), chr(10))) AS arguments,
        -- As the app shows them: each tool's name, and then each argument after its own.
        try(array_to_string(list_transform(json_extract(tool_calls, '$[*]'), lambda call: concat_ws(
            chr(10), call ->> 'name', array_to_string(list_transform(
                list_zip(json_keys(call ->> 'arguments'), json_extract_string(call ->> 'arguments', '$.*')),
                lambda given: given[1] || ': ' || coalesce(given[2], 'null')
            ), chr(10))
        )), chr(10))) AS shown
    FROM candidates
), found AS (
    SELECT
        rollout_id, seq, role,
        list_filter([
            {'field': 'content', 'text': content}, {'field': 'reasoning', 'text': reasoning},
            {'field': 'tool_calls', 'text': arguments}, {'field': 'tool_calls', 'text': calls},
            {'field': 'tool_calls', 'text': shown}
        ], lambda each: regexp_matches(each.text, $pattern))[1] AS hit
    FROM decoded
), cut AS (
    SELECT
        rollout_id, seq, role, hit.field AS field, hit.text AS text,
        len(regexp_split_to_array(hit.text, $pattern)[1]) AS start, least(len(regexp_extract(hit.text, $pattern)), 200) AS width
    FROM found
    WHERE hit IS NOT NULL
)
SELECT
    rollout_id, seq, role,
    concat(
        if(start > $context, '…', ''),
        regexp_replace(text[greatest(start - $context, 0) + 1 : start + width + $context], '\s+', ' ', 'g'),
        if(len(text) > start + width + $context, '…', '')
    ) AS snippet,
    field, r.run_id,
    -- Where the match begins and ends in the snippet.
    list_transform([start, start + width], lambda edge:
        (start > $context)::INTEGER + len(regexp_replace(text[greatest(start - $context, 0) + 1 : edge], '\s+', ' ', 'g'))
    ) AS matched
FROM {{ ref('stg_rollout_started') }} r JOIN cut USING (rollout_id)
WHERE $run::VARCHAR IS NULL OR r.run_id = $run
ORDER BY r.position, seq

-- roles: Which roles do messages have?
SELECT DISTINCT role FROM messages ORDER BY role

-- valid: Does RE2 take $pattern?
SELECT regexp_matches('', $pattern)
