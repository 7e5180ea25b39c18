-- What did the checker say of each turn's solution?
--
-- Grain: a checked solution (submission_id)
-- rollout_id: The rollout.
-- solved: Whether it solves the puzzle.
-- findings: The names of what is wrong with it; empty when it is solved.
-- turn: The turn, from 1.
-- details: What it said of each finding.
-- warnings: The names of what is worth saying, but not wrong.
-- reads: The most global reads that any one thread made.
-- writes: The most global writes.
-- cached: Whether it is a copy of an earlier result.
-- runner: Where it ran.
-- submission_id: The submission: what one turn offered.
-- position: The position of its event in the ledger.
SELECT
    c.rollout_id, c.solved, list_transform(c.findings, lambda f: f.name) AS findings, s.turn,
    list_transform(c.findings, lambda f: f.detail) AS details,
    list_transform(c.warnings, lambda f: f.name) AS warnings,
    c.reads, c.writes, c.cached_from IS NOT NULL AS cached, c.runner, c.submission_id, c.position
FROM {{ ref('stg_puzzle_checked') }} c JOIN {{ ref('stg_submission_extracted') }} s USING (submission_id)
