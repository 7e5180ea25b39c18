-- What was each rollout's task, was it cut short, and when did it really happen?
--
-- Grain: a rollout (rollout_id)
-- rollout_id: The rollout.
-- answer: The expected answer; for a kernel, the reference.
-- info: The example's `info` as JSON, or the other fields of a v1 task.
-- truncated: Whether a limit cut it short, as verifiers judges that. NULL where its record does not say.
-- problem_key: Equal for the same problem in any run or format. It comes from a kernel's reference; or else from the
--     prompt, without any system message, with the answer (or `info`, if there is none); or else from the problem's
--     name.
--     NULL if it has none of these.
-- happened_at: When it began, in UTC. Where a saved run has only a date for the whole run, it is that, in its machine's
--     time zone. NULL where nothing says.
WITH submitted AS (
    SELECT rollout_id, arg_min(reference, turn) AS reference FROM {{ ref('stg_submission_extracted') }} GROUP BY rollout_id
), kept AS (
    SELECT c.*, o.prompt_key, s.reference, blob_json(c.task) AS given, blob_json(c.extra) AS saved
    FROM {{ ref('rollout_context') }} c
    LEFT JOIN {{ ref('stg_openings') }} o USING (rollout_id)
    LEFT JOIN submitted s USING (rollout_id)
), read AS (
    SELECT
        *, coalesce(given ->> '$.answer', blob_text(reference)) AS answer,
        -- A v1 task need not keep its own fields under `info`. Its `idx` is only its place in one data set.
        coalesce(given -> '$.info', nullif(json_merge_patch(given, '{"answer": null, "idx": null, "task": null}'), '{}')) AS info
    FROM kept
)
SELECT
    rollout_id, answer, info::VARCHAR AS info,
    coalesce(truncated, try_cast(saved ->> '$.is_truncated' AS BOOLEAN)) AS truncated,
    left(CASE
        -- A kernel's problem is its reference, in whatever words and for whichever GPU it was asked.
        WHEN contains(answer, 'class Model') THEN sha256(answer)
        -- One prompt can stand for many problems, as in a guessing game.
        WHEN prompt_key IS NOT NULL THEN sha256(prompt_key || coalesce(answer, given ->> '$.info', ''))
        ELSE sha256(problem_name)
    END, 32) AS problem_key,
    coalesce(
        happened_at,
        try(make_timestamp((try_cast(saved ->> '$.timing.start_time' AS DOUBLE) * 1e6)::BIGINT)),
        CASE WHEN source = 'live' THEN started_at END
    ) AS happened_at
FROM read
