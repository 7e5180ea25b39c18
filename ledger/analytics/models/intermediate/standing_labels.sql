-- Which label stands for each rollout and each piece of code? The last one given.
FROM {{ ref('stg_label_recorded') }} QUALIFY position = max(position) OVER (PARTITION BY subject_kind, subject)
