-- What is each rollout's context: its run, model and lens, its group and steps, and how it ended?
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
    FROM {{ ref('stg_rollout_grouped') }}
    GROUP BY rollout_id
)
SELECT
    s.* EXCLUDE (run_is_counted), t.* EXCLUDE (rollout_id, group_id),
    coalesce(t.group_id, CASE WHEN s.kind = 'eval' AND t.step IS NULL THEN s.run_id || '/' || coalesce(s.part || '/', '') || s.example END) AS group_id,
    coalesce(f.status, 'open') AS status,
    f.reward AS recorded_reward,
    s.run_is_counted AND f.status IS DISTINCT FROM 'discarded' AS counted,
    f.error, f.stop_condition, f.input_tokens, f.output_tokens, f.metrics, f.weights, f.truncated, f.extra
FROM {{ ref('rollout_parts') }} s
LEFT JOIN {{ ref('stg_rollout_finished') }} f USING (rollout_id)
LEFT JOIN told t USING (rollout_id)
