-- The `problem_audited` events.
SELECT position, reference, problem_name, harness, flaws
FROM {{ source('problem_audited') }}
