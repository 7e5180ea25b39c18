-- What code did each turn offer, and for which reference?
--
-- Grain: a submission (submission_id)
-- submission_id: The submission: what one turn offered.
-- rollout_id: The rollout.
-- turn: The turn, from 1.
-- code_hash: The code's hash.
-- code: The code; NULL when the reply held none.
-- reference_hash: The hash of the problem's source.
-- reference: The problem's source.
-- position: The position of its event in the ledger.
SELECT
    submission_id, rollout_id, turn, code AS code_hash, blob_text(code) AS code,
    reference AS reference_hash, blob_text(reference) AS reference, position
FROM {{ ref('stg_submission_extracted') }}
