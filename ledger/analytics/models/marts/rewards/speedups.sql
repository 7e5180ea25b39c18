-- How much faster than its reference is each correct submission? This is what was measured, before any cap or verdict.
--
-- Grain: a correct submission (submission_id)
-- submission_id: The submission: what one turn offered.
-- rollout_id: The rollout.
-- speedup: The reference's time over the candidate's.
-- ci_low: The lower end of the speedup's 95% interval.
-- ci_high: Its upper end.
SELECT submission_id, rollout_id, speedup, ci_low, ci_high
FROM {{ ref('measurements') }}
WHERE outcome = 'correct'
