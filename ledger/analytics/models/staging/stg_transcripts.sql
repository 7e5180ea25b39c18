-- Each rollout's transcript hash, as of a position.
SELECT position, upto, rollout_id, transcript_hash
FROM {{ source('transcripts') }}
