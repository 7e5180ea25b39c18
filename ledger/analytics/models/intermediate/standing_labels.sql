-- Which label stands for each rollout and each piece of code? The last one given, which after a merge may not be the
-- last one appended.
FROM {{ ref('stg_label_recorded') }}
QUALIFY row_number() OVER (PARTITION BY subject_kind, subject ORDER BY recorded_at DESC, position DESC) = 1
