-- How many rollouts could triage look at?
SELECT
    (SELECT count(*) FROM {{ ref('rollout_context') }} WHERE counted) AS rollouts,
    count(*) AS scored, count(s.metrics) AS with_metrics, count(d.truncated) AS with_truncation
FROM {{ ref('scored_rollouts') }} s JOIN {{ ref('rollout_details') }} d USING (rollout_id)
