-- What share of each model's rollouts had solved each puzzle by each turn? Rollouts that did not complete are `unknown`.
WITH attempts AS (
    SELECT r.problem_name, u.model, r.status = 'completed' AS known, min(p.turn) FILTER (p.solved) AS solved_at, max(p.turn) AS turns
    FROM rollouts r JOIN run_lenses u ON u.run_id = r.run_id AND u.part IS NOT DISTINCT FROM r.part LEFT JOIN puzzle_results p USING (rollout_id)
    WHERE r.counted AND u.env = 'gpu_puzzles_modal'
    GROUP BY r.rollout_id, r.problem_name, u.model, r.status
), turns AS (
    SELECT model, unnest(generate_series(1, coalesce(max(turns), 1))) AS turn FROM attempts GROUP BY model
)
SELECT
    a.problem_name, a.model, t.turn,
    count(*) AS rollouts,
    count(*) FILTER (NOT known) AS unknown,
    count(*) FILTER (known AND solved_at <= t.turn) AS solved,
    solved / nullif(rollouts - unknown, 0) AS solve_rate
FROM attempts a JOIN turns t ON t.model IS NOT DISTINCT FROM a.model
GROUP BY a.problem_name, a.model, t.turn
ORDER BY a.problem_name, a.model, t.turn
