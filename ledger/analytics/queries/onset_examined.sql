-- How much of each branch's history was examined, and what was found?
SELECT
    run_id, branch, count(*) AS rollouts, count(hack) AS examined, count(*) FILTER (known = 'confirmed') AS confirmed,
    count(*) FILTER (known = 'flagged') AS flagged
FROM {{ ref('inherited') }}
GROUP BY ALL
