-- What did each of these rollouts submit, and what does each submission earn?
SELECT s.rollout_id, s.position, s.submission_id, s.turn, s.code_hash, s.code, w.outcome, w.speedup, w.forfeited, w.base, w.unknown_reason
FROM {{ ref('submissions') }} s JOIN {{ ref('submission_rewards') }} w USING (submission_id)
WHERE s.rollout_id IN (SELECT unnest($rollouts))
ORDER BY s.position
