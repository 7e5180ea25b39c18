-- What did the latest audit of each reference find?
FROM {{ ref('stg_problem_audited') }} QUALIFY position = max(position) OVER (PARTITION BY reference)
