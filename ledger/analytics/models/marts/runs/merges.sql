-- Which other ledgers were merged into this one, and as they stood at which seal?
--
-- Grain: a merge that added something (position)
-- position: The position of its event in this ledger.
-- merged_from: The other ledger's path or address.
-- seal: The other ledger's seal, up to which it was verified.
-- merged_runs: The runs that were asked for; NULL if all were.
-- merged_at: When, in UTC.
SELECT position, source AS merged_from, seal, runs AS merged_runs, recorded_at AS merged_at FROM {{ ref('stg_ledger_merged') }}
