-- Which lines or entries of imported files could not be read, and why? One that a later import found whole is gone.
--
-- Grain: a line as it stood in one import (run_id, file, place, content)
-- run_id: The run.
-- file: The file.
-- place: The line's number, or the entry's key.
-- reason: Why it could not be read.
-- content: The line, as it was, up to a million characters.
SELECT run_id, file, "where" AS place, reason, blob_text(content) AS content
FROM {{ ref('stg_import_line_rejected') }} l ANTI JOIN {{ ref('stg_rejection_retired') }} r ON r.rejection = l.id
