-- Which texts does the ledger hold: messages, code, logs and tasks? Search it for a leaked secret, then give the hash
-- to `ledger redact`.
--
-- Grain: a distinct text (hash)
-- hash: Its SHA-256.
-- text: The text, or a note that it was redacted.
-- position: The first event that names it.
-- redacted_because: The reason given for erasing it.
-- redacted_at: When it was erased, in UTC.
SELECT b.hash, blob_text(b.hash) AS text, b.position, r.reason AS redacted_because, r.recorded_at AS redacted_at
FROM (SELECT hash, min(position) AS position FROM {{ ref('stg_blobs') }} GROUP BY hash) b
LEFT JOIN {{ ref('stg_blob_redacted') }} r ON r.blob = b.hash
