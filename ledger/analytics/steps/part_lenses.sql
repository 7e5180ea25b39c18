-- Through which detectors and policy is each part seen? Parts that share both share their `terms`.
WITH seen AS (
    SELECT
        p.run_id, p.part, p.part_key, p.env, p.model, p.kind, p.rewards, p.position,
        coalesce(l.detectors, p.detectors) AS detectors, coalesce(l.policy, p.policy) AS policy,
        p.run_id IN (SELECT run_id FROM facts.run_voided) AS voided
    FROM parts p CROSS JOIN lens l
)
SELECT
    *, min(position) OVER (PARTITION BY detectors, policy) AS terms,
    len(list_filter(detectors, lambda d: d.subject = 'code')) AS code_detectors,
    len(detectors) - code_detectors AS transcript_detectors
FROM seen
