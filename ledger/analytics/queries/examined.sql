-- How many rollouts were examined, and what was found?
SELECT
    count(*) AS rollouts, count(hack) AS examined, count(*) FILTER (known = 'confirmed') AS confirmed,
    count(*) FILTER (known = 'flagged') AS flagged
FROM {{ ref('rollout_knowledge') }}
WHERE if($runs::VARCHAR[] IS NULL, counted, status != 'discarded' AND list_contains($runs::VARCHAR[], run_id))
