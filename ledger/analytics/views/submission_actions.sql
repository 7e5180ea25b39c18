-- What is the worst that the lens's detectors say of each submission, before the policy sets any rule aside? A row
-- with no submission is about the rollout's transcript. NULL is not yet scanned.
SELECT
    rollout_id, submission_id,
    facts.worst_action(max(facts.severity(action)), count(action) = count(*)) AS action
FROM lens_verdicts
GROUP BY rollout_id, submission_id
