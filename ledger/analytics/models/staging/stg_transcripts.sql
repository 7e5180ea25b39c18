-- Each rollout's transcript hash, as of a position.
SELECT position, upto, rollout_id, run_id, transcript_hash, rollout_hash, task
FROM {{ source('transcripts') }}
