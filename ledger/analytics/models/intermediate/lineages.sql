-- Which steps of which branches made each branch's weights? Its own, and its ancestors' up to where it left them.
WITH RECURSIVE known AS (FROM {{ ref('branches') }}), walk AS (
    SELECT run_id, branch, run_id AS source_run_id, branch AS source_branch, 9223372036854775807 AS until_step, 0 AS depth
    FROM known
    UNION ALL
    SELECT w.run_id, w.branch, b.parent_run_id, b.parent_branch, least(w.until_step, b.first_step - 1), w.depth + 1
    FROM walk w JOIN known b ON b.run_id = w.source_run_id AND b.branch = w.source_branch
    -- Links are given by hand, and could form a loop.
    WHERE b.parent_branch IS NOT NULL AND w.depth < 1000
)
SELECT run_id, branch, source_run_id, source_branch, max(until_step) AS until_step FROM walk GROUP BY ALL
