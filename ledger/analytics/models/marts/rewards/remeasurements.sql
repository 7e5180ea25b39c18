-- For each submission, which execution came first, and which is the latest second measurement?
--
-- Grain: a submission (submission_id)
-- submission_id: The submission: what one turn offered.
-- original_id: The execution that it had when it ran.
-- latest_id: The latest second measurement. One that the runner could not finish replaces nothing.
-- source_id: The execution that it copies, or its own. A second measurement counts for all that share this.
SELECT submission_id, execution_id AS original_id, latest_id, source_id
FROM {{ ref('current_snapshots') }}
LEFT JOIN (SELECT source_id, arg_max(execution_id, position) AS latest_id FROM {{ ref('stg_remeasured') }} GROUP BY ALL) USING (source_id)
WHERE submission_id IS NOT NULL
