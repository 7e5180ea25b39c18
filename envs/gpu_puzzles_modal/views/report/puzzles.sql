SELECT
    problem_name AS puzzle, model, max(rollouts) AS rollouts, arg_min(solve_rate, turn) AS on_first_turn,
    arg_max(solve_rate, turn) AS by_last_turn
FROM puzzle_solve_rates
GROUP BY ALL
ORDER BY by_last_turn DESC NULLS LAST, puzzle, model
