-- Second measurements, by the result that each replaces.
SELECT position, source_id, execution_id, outcome, device, runtime_ms, speedup, ci_low, finding_names
FROM {{ source('remeasured') }}
