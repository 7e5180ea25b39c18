-- What did a checker say of each of these rollouts' turns?
SELECT
    c.rollout_id, c.position, s.turn, c.solved, list_transform(c.findings, lambda f: f.name) AS findings,
    list_transform(c.findings, lambda f: f.detail) AS details
FROM {{ ref('stg_puzzle_checked') }} c JOIN {{ ref('stg_submission_extracted') }} s USING (submission_id)
WHERE c.rollout_id IN (SELECT unnest($rollouts))
ORDER BY c.position
