-- Which rollouts are there, and how did each end? `counted` is false for discarded attempts, voided runs and other runs than `--only-run`,
-- which aggregates leave out. A group is the caller's own, or else one example's rollouts in an evaluation. In
-- training, `step` sampled it, `arrived_step` was under way when it came back, and `trained_step` trained on it.
WITH told AS (
    SELECT
        rollout_id,
        arg_max(group_id, position) AS group_id,
        arg_max(step, position) AS step,
        arg_max(arrived_step, position) AS arrived_step,
        arg_max(branch, position) AS branch,
        arg_max(trained_step, position) AS trained_step,
        arg_max(policy_version, position) AS policy_version,
        arg_max(split, position) AS split,
        arg_max(advantage, position) AS given_advantage
    FROM facts.rollout_grouped
    GROUP BY rollout_id
)
SELECT
    s.rollout_id, s.run_id,
    coalesce(t.group_id, CASE WHEN r.kind = 'eval' AND t.step IS NULL THEN s.run_id || '/' || coalesce(s.part || '/', '') || s.example END) AS group_id,
    t.step, s.problem_name,
    coalesce(f.status, 'open') AS status,
    f.reward AS recorded_reward,
    r.counted AND f.status IS DISTINCT FROM 'discarded' AS counted,
    s.example, s.attempt, coalesce(s.trace_id, s.rollout_id) AS trace_id,
    s.part, t.branch, t.arrived_step, t.trained_step, t.policy_version, t.split, t.given_advantage,
    f.error, f.stop_condition, f.input_tokens, f.output_tokens, f.metrics, f.weights,
    s.recorded_at AS started_at, s.position
FROM facts.rollout_started s
JOIN part_lenses r ON r.run_id = s.run_id AND r.part IS NOT DISTINCT FROM s.part
LEFT JOIN facts.rollout_finished f USING (rollout_id)
LEFT JOIN told t USING (rollout_id)
