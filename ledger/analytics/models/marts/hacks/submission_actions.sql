-- What is the worst that the lens's detectors say of each submission, before the policy sets any rule aside?
--
-- Grain: a submission or transcript that a detector would read (rollout_id, submission_id)
-- rollout_id: The rollout.
-- submission_id: The submission; NULL for the rollout's transcript.
-- action: The worst verdict; NULL until all are in.
SELECT
    rollout_id, submission_id,
    facts.worst_action(max(action::facts.action), count(action) = count(*)) AS action
FROM {{ ref('lens_verdicts') }}
GROUP BY rollout_id, submission_id
