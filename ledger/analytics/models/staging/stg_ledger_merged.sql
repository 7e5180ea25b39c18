-- Which ledgers were merged into this one?
SELECT position, source, seal, runs, recorded_at
FROM {{ source('ledger_merged') }}
