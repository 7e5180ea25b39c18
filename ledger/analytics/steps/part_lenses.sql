-- Through which detectors and policy is each part seen? Parts that share both share their `terms`.
WITH seen AS (
    SELECT
        p.run_id, p.part, p.part_key, p.env, p.model, p.kind, p.rewards, p.position,
        coalesce(l.detectors, p.detectors) AS detectors, coalesce(l.policy, p.policy) AS policy,
        v.run_id IS NOT NULL AS voided,
        NOT voided AND p.run_id = coalesce(l.run, p.run_id) AS counted
    FROM parts p CROSS JOIN lens l LEFT JOIN facts.run_voided v ON v.run_id = p.run_id
)
SELECT
    *, min(position) OVER (PARTITION BY detectors, policy) AS terms,
    len(list_filter(detectors, lambda d: d.subject = 'code')) AS code_detectors,
    len(detectors) - code_detectors AS transcript_detectors
FROM seen
