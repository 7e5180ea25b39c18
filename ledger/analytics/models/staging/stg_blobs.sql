-- Each text that an event names.
SELECT position, hash
FROM {{ source('blobs') }}
