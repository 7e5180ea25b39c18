-- Which texts does the ledger hold: messages, code, logs and tasks? Search it for a leaked secret, then give the hash to
-- `ledger redact`. `position` is the first event that names it.
SELECT b.hash, blob_text(b.hash) AS text, b.position, r.reason AS redacted_because, r.recorded_at AS redacted_at
FROM (SELECT hash, min(position) AS position FROM facts.blobs GROUP BY hash) b
LEFT JOIN facts.blob_redacted r ON r.blob = b.hash
