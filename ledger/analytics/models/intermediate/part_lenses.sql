-- Through which detectors and policy is each part seen? Parts that share both share their `terms`. Runs whose model
-- is unknown are not known to share one, so `unnamed_run` keeps them apart wherever models are compared.
WITH seen AS (
    SELECT
        p.run_id, p.part, p.part_key, p.env, p.model, p.kind, p.source, p.rewards, p.position,
        CASE WHEN p.model IS NULL THEN p.run_id END AS unnamed_run,
        coalesce(l.detectors, p.detectors) AS detectors, coalesce(l.policy, p.policy) AS policy,
        v.run_id IS NOT NULL AS voided,
        NOT voided AND p.run_id = coalesce(l.run, p.run_id) AS counted
    FROM {{ ref('parts') }} p CROSS JOIN {{ lens_row() }} l LEFT JOIN {{ ref('stg_run_voided') }} v ON v.run_id = p.run_id
)
SELECT
    *, min(position) OVER (PARTITION BY detectors, policy) AS terms,
    len(list_filter(detectors, lambda d: d.subject = 'code')) AS code_detectors,
    len(list_filter(detectors, lambda d: d.subject = 'submission')) AS paired_detectors,
    -- One that has never scanned anything is counted here, so that every rollout waits for it.
    len(detectors) - code_detectors - paired_detectors AS other_detectors,
    -- Then a rollout that kept only its code is judged by that, and does not wait for messages that will never come.
    code_detectors + paired_detectors > 0 AND len(list_filter(detectors, lambda d: d.subject = 'unknown')) = 0 AS code_suffices
FROM seen
