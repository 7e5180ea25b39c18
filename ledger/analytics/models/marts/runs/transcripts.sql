-- By which hash do verdicts know each rollout's whole transcript?
--
-- Grain: a rollout that has messages (rollout_id)
-- rollout_id: The rollout.
-- transcript_hash: The transcript's hash.
SELECT rollout_id, transcript_hash
FROM {{ ref('stg_transcripts') }} t ANTI JOIN {{ ref('stg_revised') }} r ON r.position = t.position AND r.upto > t.upto
