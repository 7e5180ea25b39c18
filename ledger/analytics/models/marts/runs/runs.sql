-- Which runs are there, and what was each run with? Of a run with several parts, `env` names them all and the rest
-- describes the first.
--
-- Grain: a run (run_id)
-- run_id: The run.
-- env: The environment.
-- model: The model; NULL if unknown.
-- name: Its name, such as the folder that it was imported from.
-- source: `live` or `imported`.
-- kind: `eval` or `train`.
-- status: `completed`, `error`, `cancelled` or `voided`. It is `open` if it has not ended or its process died, and for
--     a trainer's.
-- rewards: `measured` if the base comes from executions, and `recorded` if it is the reward that was given.
-- detectors: The detectors of its gate.
-- policy: The name of its policy.
-- args: The environment's arguments, as JSON.
-- sampling: The sampling settings, as JSON.
-- versions: The versions of Python and verifiers, as JSON.
-- parent_run_id: The run that it was resumed from.
-- started_at: When it was begun or imported, in UTC.
-- finished_at: When it last ended.
-- error: Why it failed.
-- void_reason: Why it was voided.
-- position: The position of its event in the ledger.
WITH leading_parts AS (
    SELECT * REPLACE (
        list_aggregate(list_sort(list_distinct(list(env) OVER run)), 'string_agg', ', ') AS env,
        min(recorded_at) OVER run AS recorded_at, min(position) OVER run AS position
    )
    FROM {{ ref('parts') }}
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
LEFT JOIN (FROM {{ ref('stg_run_finished') }} QUALIFY position = max(position) OVER (PARTITION BY run_id)) f USING (run_id)
LEFT JOIN (FROM {{ ref('stg_run_linked') }} QUALIFY position = max(position) OVER (PARTITION BY run_id)) k USING (run_id)
LEFT JOIN {{ ref('stg_run_voided') }} v USING (run_id)
