-- The `blob_redacted` events.
SELECT position, blob, reason, recorded_at
FROM {{ source('blob_redacted') }}
