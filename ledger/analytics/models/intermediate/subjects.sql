-- By which hash does each kind of detector know what is in each rollout? `about` is the code or transcript in it, and
-- `beside` the reference or task that the detector is given as well.
WITH offered AS (FROM {{ ref('stg_submission_extracted') }} WHERE code IS NOT NULL), said AS (FROM {{ ref('current_transcripts') }})
SELECT rollout_id, run_id, submission_id, 'code' AS kind, code AS subject, code AS about, NULL::VARCHAR AS beside FROM offered
UNION ALL
SELECT rollout_id, run_id, submission_id, 'submission', sha256(concat(code, ':', reference)), code, reference FROM offered
UNION ALL
SELECT rollout_id, run_id, NULL, 'transcript', transcript_hash, transcript_hash, NULL FROM said
UNION ALL
SELECT rollout_id, run_id, NULL, 'rollout', rollout_hash, transcript_hash, task FROM said
