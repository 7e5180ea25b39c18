-- Which code and transcripts can no longer be scanned, because some of their text was redacted?
WITH erased AS (SELECT blob FROM {{ ref('stg_blob_redacted') }})
SELECT facts.key_of(blob) AS subject FROM erased
UNION
SELECT facts.key_of(t.transcript_hash)
FROM {{ ref('transcripts') }} t
SEMI JOIN (
    SELECT rollout_id FROM (SELECT rollout_id, unnest([content, reasoning, tool_calls, parts]) AS blob FROM {{ ref('stg_turn_recorded') }})
    SEMI JOIN erased USING (blob)
) m USING (rollout_id)
