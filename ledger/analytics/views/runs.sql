-- Which runs are there, and what was each run with? A run that has not ended, or whose process died, is `open`, and
-- so is a trainer's. Of a run with several parts, `env` names them all and the rest describes the first.
WITH leading_parts AS (
    SELECT * REPLACE (
        list_aggregate(list_sort(list_distinct(list(env) OVER run)), 'string_agg', ', ') AS env,
        min(recorded_at) OVER run AS recorded_at, min(position) OVER run AS position
    )
    FROM parts
    WINDOW run AS (PARTITION BY run_id)
    QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY source = 'live' DESC, part NULLS FIRST) = 1
)
SELECT
    r.run_id, r.env, r.model, r.name, r.source, r.kind,
    CASE WHEN v.run_id IS NOT NULL THEN 'voided' ELSE coalesce(f.status, 'open') END AS status,
    r.rewards,
    list_transform(r.detectors, lambda d: d.label) AS detectors,
    r.policy.name AS policy,
    r.args, r.sampling, r.versions, coalesce(k.parent_run_id, r.parent_run_id) AS parent_run_id,
    r.recorded_at AS started_at, f.recorded_at AS finished_at, f.error, v.reason AS void_reason, r.position
FROM leading_parts r
LEFT JOIN (FROM facts.run_finished QUALIFY position = max(position) OVER (PARTITION BY run_id)) f USING (run_id)
LEFT JOIN (FROM facts.run_linked QUALIFY position = max(position) OVER (PARTITION BY run_id)) k USING (run_id)
LEFT JOIN facts.run_voided v USING (run_id)
