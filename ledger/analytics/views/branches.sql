-- Which branches of training are there, and which was each resumed from? A resume under a new id is a new run. One
-- under the same id is that run's next `branch`.
WITH spans AS (
    SELECT run_id, branch, min(coalesce(arrived_step, trained_step)) AS first_step, max(trained_step) AS last_step
    FROM rollouts
    WHERE split = 'train' AND branch IS NOT NULL
    GROUP BY ALL
)
SELECT
    s.*,
    CASE WHEN s.branch > 0 THEN s.run_id ELSE r.parent_run_id END AS parent_run_id,
    CASE WHEN s.branch > 0 THEN s.branch - 1 ELSE (SELECT max(p.branch) FROM spans p WHERE p.run_id = r.parent_run_id) END AS parent_branch
FROM spans s JOIN runs r USING (run_id)
