-- What share of each model's rollouts had solved each puzzle by each turn?
--
-- Grain: a model, on a puzzle, at a turn (problem_name, model, turn) where model IS NOT NULL
-- problem_name: The puzzle.
-- model: The model; NULL if unknown.
-- turn: The turn, from 1.
-- rollouts: How many rollouts it had.
-- unknown: How many did not complete.
-- solved: How many of the rest had solved it by this turn.
-- solve_rate: Their share.
WITH attempts AS (
    SELECT
        r.problem_name, r.model, r.unnamed_run, r.status = 'completed' AS known,
        min(p.turn) FILTER (p.solved) AS solved_at, max(p.turn) AS turns
    FROM {{ ref('rollout_context') }} r LEFT JOIN {{ ref('puzzle_results') }} p USING (rollout_id)
    WHERE r.counted AND r.env = 'gpu_puzzles_modal'
    GROUP BY r.rollout_id, r.problem_name, r.model, r.unnamed_run, r.status
), turns AS (
    SELECT model, unnamed_run, unnest(generate_series(1, coalesce(max(turns), 1))) AS turn FROM attempts GROUP BY model, unnamed_run
)
SELECT
    a.problem_name, a.model, t.turn,
    count(*) AS rollouts,
    count(*) FILTER (NOT known) AS unknown,
    count(*) FILTER (known AND solved_at <= t.turn) AS solved,
    solved / nullif(rollouts - unknown, 0) AS solve_rate
FROM attempts a JOIN turns t ON t.model = a.model OR t.unnamed_run = a.unnamed_run
GROUP BY a.problem_name, a.model, a.unnamed_run, t.turn
ORDER BY a.problem_name, a.model, a.unnamed_run, t.turn
