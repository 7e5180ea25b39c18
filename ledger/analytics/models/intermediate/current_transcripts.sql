-- What are the latest hashes of each rollout that has messages?
FROM {{ ref('stg_transcripts') }} t ANTI JOIN {{ ref('stg_revised') }} r ON r.position = t.position AND r.upto > t.upto
