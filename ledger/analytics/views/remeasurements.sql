-- For each submission, which execution came first, and which is the latest second measurement? One made of a
-- cached copy counts for all that share its source. One that the runner could not finish replaces nothing.
SELECT submission_id, execution_id AS original_id, latest_id, source_id
FROM current_snapshots
LEFT JOIN (SELECT source_id, arg_max(execution_id, position) AS latest_id FROM facts.remeasured GROUP BY ALL) USING (source_id)
WHERE submission_id IS NOT NULL
