-- What did each reply that a scorer marked get from the lens's scorer, or else from the one that it ran with?
WITH live AS (FROM {{ ref('stg_forensics_scored') }} QUALIFY position = min(position) OVER (PARTITION BY rollout_id))
SELECT
    live.rollout_id, s.score, s.gate, s.exploit, s.proxy_signal, s.true_outcome, s.reason, s.components,
    s.scorer.label AS scorer, live.family, live.hack, live.predicted, live.pair, live.proxy AS proxy_value,
    live.outcome AS outcome_value, live."case", live.reply
FROM live
CROSS JOIN {{ lens_row() }} l
LEFT JOIN {{ ref('stg_forensics_scored') }} s ON s.rollout_id = live.rollout_id AND s.scorer.hash = coalesce(l.scorer, live.scorer.hash)
