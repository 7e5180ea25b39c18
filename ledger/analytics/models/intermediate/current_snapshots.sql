-- What is each rollout's latest snapshot? It has a row for each submission, or one with none.
FROM {{ ref('stg_snapshots') }} s ANTI JOIN {{ ref('stg_revised') }} r ON r.position = s.position AND r.upto > s.upto
