-- What is each rollout's context: its run, model and lens, its group and steps, and how it ended?
WITH told AS (
    -- A window, since an aggregate that holds text cannot spill to disk.
    SELECT
        rollout_id,
        {% for name in ('group_id', 'step', 'arrived_step', 'branch', 'trained_step', 'policy_version', 'split') %}
        last_value({{ name }} IGNORE NULLS) OVER own AS {{ name }},
        {% endfor %}
        last_value(advantage IGNORE NULLS) OVER own AS given_advantage
    FROM {{ ref('stg_rollout_grouped') }}
    WINDOW own AS (PARTITION BY rollout_id ORDER BY position ROWS UNBOUNDED PRECEDING)
    QUALIFY lead(position) OVER own IS NULL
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
