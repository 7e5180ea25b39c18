-- What base would each submission earn by itself, and if that is unknown, why? `correct` is whether it is a right
-- answer that the lens accepts.
SELECT
    submission_id, rollout_id, turn, base, facts.unknown_reason(unknown) AS unknown_reason, outcome, speedup, forfeited,
    correct, device, skipped
FROM earnings
WHERE submission_id IS NOT NULL
