-- What is each of these rollouts, what is known of it, and how does its reward add up?
SELECT
    r.rollout_id, r.run_id, r.env, r.model, r.rewards, r.problem_name, r.attempt, r.status, r.error,
    r.policy.name AS policy, list_transform(r.detectors, lambda d: d.label) AS detectors,
    w.action, w.cheated, w.base, w.penalty, w.reward, w.unknown_reason, w.recorded_reward,
    k.known, k.basis, k.readers, d.answer, d.truncated, d.happened_at, r.metrics, r.weights,
    CASE WHEN r.policy.labels_overrule THEN k.label END AS overruled_as, r.policy.weights AS policy_weights
FROM {{ ref('rollout_context') }} r
JOIN {{ ref('rollout_rewards') }} w USING (rollout_id)
JOIN {{ ref('rollout_knowledge') }} k USING (rollout_id)
JOIN {{ ref('rollout_details') }} d USING (rollout_id)
WHERE r.rollout_id IN (SELECT unnest($rollouts))
