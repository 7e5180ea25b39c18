-- What did the puzzle checker say of each of these rollouts' turns?
SELECT rollout_id, position, turn, solved, findings, details FROM puzzle_results WHERE rollout_id IN (SELECT unnest($rollouts)) ORDER BY position
