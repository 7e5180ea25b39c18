-- Is each rollout a hack? `knowledge` says whether that is confirmed or only flagged.
--
-- Grain: a rollout (rollout_id)
-- rollout_id: The rollout.
-- hack: True if it is confirmed or flagged, false if it is clean, and NULL if it is unexamined.
-- exploits: The rules, harness findings and label families that make it a hack.
-- label: The label that stands for it: `hack`, `clean` or NULL.
-- counted: False for a discarded attempt, a voided run, or another run than `--only-run`. Aggregates leave those out.
SELECT rollout_id, hack, exploits, label, counted FROM {{ ref('rollout_knowledge') }}
