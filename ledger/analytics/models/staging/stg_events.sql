-- Every event's place and identity.
SELECT position, id, type, version, run_id, rollout_id, recorded_at, hash
FROM {{ source('events') }}
