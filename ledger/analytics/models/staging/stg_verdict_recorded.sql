-- The `verdict_recorded` events.
SELECT position, subject, detector, detector_hash, action, rules, error, matches
FROM {{ source('verdict_recorded') }}
