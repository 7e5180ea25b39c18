-- What is each of these rollouts, and how does its reward add up?
SELECT
    r.rollout_id, r.run_id, l.env, l.model, l.rewards, r.problem_name, r.attempt, r.status, r.error,
    l.policy.name AS policy, list_transform(l.detectors, lambda d: d.label) AS detectors,
    w.action, w.cheated, w.base, w.penalty, w.reward, w.unknown_reason, w.recorded_reward
FROM rollouts r
JOIN reward_details w USING (rollout_id)
JOIN run_lenses l ON l.run_id = r.run_id AND l.part IS NOT DISTINCT FROM r.part
WHERE r.rollout_id IN (SELECT unnest($rollouts))
