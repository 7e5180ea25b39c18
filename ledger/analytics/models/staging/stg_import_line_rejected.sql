-- The `import_line_rejected` events.
SELECT position, id, run_id, file, "where", content, reason
FROM {{ source('import_line_rejected') }}
