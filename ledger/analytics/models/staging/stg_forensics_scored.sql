-- The `forensics_scored` events.
SELECT
    position, rollout_id, scorer, score, gate, exploit, proxy_signal, true_outcome, components, reason, predicted,
    family, hack, pair, proxy, outcome, "case", reply
FROM {{ source('forensics_scored') }}
