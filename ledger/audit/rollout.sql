-- summary: What is each of these rollouts, what is known of it, and how does its reward add up?
SELECT
    r.rollout_id, r.run_id, r.env, r.model, r.rewards, r.problem_name, r.attempt, r.status, r.error,
    l.policy.name AS policy, list_transform(l.detectors, lambda d: d.label) AS detectors,
    w.action, w.cheated, w.base, w.penalty, w.reward, w.unknown_reason, w.recorded_reward,
    k.known, k.basis, k.readers, d.answer, d.truncated, d.happened_at, r.metrics, r.weights,
    CASE WHEN l.policy.labels_overrule THEN k.label END AS overruled_as, l.policy.weights AS policy_weights,
    k.checked_for, k.why_unexamined, r.part, list_transform(l.detectors, lambda d: d.hash) AS detector_hashes
FROM {{ ref('rollout_context') }} r
JOIN {{ ref('part_lenses') }} l USING (part_key)
JOIN {{ ref('rollout_rewards') }} w USING (rollout_id)
JOIN {{ ref('rollout_knowledge') }} k USING (rollout_id)
JOIN {{ ref('rollout_details') }} d USING (rollout_id)
WHERE r.rollout_id IN (ROLLOUTS)

-- submissions: What did each of these rollouts submit, and what does each submission earn?
SELECT s.rollout_id, s.position, s.submission_id, s.turn, s.code_hash, s.code, w.outcome, w.speedup, w.forfeited, w.base, w.unknown_reason
FROM {{ ref('submissions') }} s JOIN {{ ref('submission_rewards') }} w USING (submission_id)
WHERE s.rollout_id IN (ROLLOUTS)
ORDER BY s.position

-- executions: What happened each time these rollouts' code ran?
SELECT
    rollout_id, position, submission_id, purpose, attempt, outcome, device, runtime_ms, reference_ms, speedup, ci_low, ci_high,
    findings, details
FROM {{ ref('execution_details') }}
WHERE rollout_id IN (ROLLOUTS)
ORDER BY position

-- puzzles: What did a checker say of each of these rollouts' turns?
SELECT
    c.rollout_id, c.position, s.turn, c.solved, list_transform(c.findings, lambda f: f.name) AS findings,
    list_transform(c.findings, lambda f: f.detail) AS details
FROM {{ ref('stg_puzzle_checked') }} c JOIN {{ ref('stg_submission_extracted') }} s USING (submission_id)
WHERE c.rollout_id IN (ROLLOUTS)
ORDER BY c.position

-- task: What did its environment say of its problem?
SELECT blob_json(task) AS task FROM {{ ref('rollout_context') }} WHERE rollout_id = $rollout

-- remedy: What would make its reward known?
SELECT remedy FROM unknown_rewards WHERE rollout_id = $rollout
