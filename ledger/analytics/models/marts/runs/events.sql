-- What is in the ledger, in commit order?
--
-- Grain: an event (position)
-- position: Its place, from 1.
-- id: Its id.
-- type: Its type.
-- version: The version of that type.
-- run_id: The run.
-- rollout_id: The rollout.
-- recorded_at: When it was stored, in UTC.
-- payload: Its fields, as JSON.
-- hash: Its link in the hash chain.
SELECT position, id, type, version, run_id, rollout_id, recorded_at, event_payload(position) AS payload, hash
FROM {{ ref('stg_events') }}
