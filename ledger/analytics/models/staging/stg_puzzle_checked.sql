-- The `puzzle_checked` events.
SELECT position, submission_id, rollout_id, solved, findings, warnings, reads, writes, runner, cached_from
FROM {{ source('puzzle_checked') }}
