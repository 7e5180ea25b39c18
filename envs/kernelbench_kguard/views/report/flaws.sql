SELECT problem_name, flaw, detail
FROM problem_flaws
WHERE reference_hash IN (SELECT reference_hash FROM submissions JOIN rollouts USING (rollout_id) WHERE counted)
ORDER BY problem_name, flaw, detail
