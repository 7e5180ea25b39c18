-- In how many rollouts and whole runs, of these runs, does triage find something without reading their text?
SELECT count(DISTINCT rollout_id) AS rollouts, count(DISTINCT run_id) FILTER (rollout_id IS NULL) AS runs
FROM {{ ref('odd_rewards') }}
WHERE list_contains($runs::VARCHAR[], run_id)
