-- What base would each submission earn by itself, and if that is unknown, why?
--
-- Grain: a submission (submission_id)
-- submission_id: The submission: what one turn offered.
-- rollout_id: The rollout.
-- turn: The turn, from 1.
-- base: What it earns by itself.
-- unknown_reason: Why that is unknown.
-- outcome: How it ended: `correct`, `incorrect`, `compile_error` and so on.
-- speedup: The reference's time over the candidate's.
-- forfeited: Whether a verdict, or a finding of the harness, costs it its base.
-- correct: Whether it is a right answer that the lens accepts.
-- device: What it was measured on.
-- skipped: Whether the policy leaves its problem out as flawed.
SELECT
    submission_id, rollout_id, turn, base, unknown::VARCHAR AS unknown_reason, outcome, speedup, forfeited,
    correct, device, skipped
FROM {{ ref('earnings') }}
WHERE submission_id IS NOT NULL
