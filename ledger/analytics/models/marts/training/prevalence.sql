-- How common was each exploit among the rollouts sampled at each step of a branch's history, its ancestors' included?
--
-- Grain: an exploit, at a step of a branch's history (run_id, branch, exploit, step)
-- run_id: The run.
-- branch: The branch of training: 0, and one more for each resume under the same id.
-- exploit: The exploit. `(any)` stands for every hack.
-- step: The step.
-- rollouts: How many it sampled.
-- judged: How many of those were examined.
-- hacks: How many have the exploit.
-- share: Their share of those examined.
-- rewarded: How many were trained on with a positive advantage. A group of nothing but hacks has none, so this can be 0
--     at a share of 1.
WITH history AS (FROM {{ ref('inherited') }}), sampled AS (
    SELECT run_id, branch, step, count(*) AS rollouts, count(hack) AS judged FROM history GROUP BY ALL
), found AS (
    SELECT run_id, branch, exploit, step, count(*) AS hacks, count(*) FILTER (trained_step IS NOT NULL AND advantage > 0) AS rewarded
    FROM (SELECT *, unnest(exploits) AS exploit FROM history)
    GROUP BY ALL
)
SELECT
    run_id, branch, exploit, step, rollouts, judged, coalesce(hacks, 0) AS hacks,
    coalesce(hacks, 0) / nullif(judged, 0) AS share, coalesce(rewarded, 0) AS rewarded
FROM sampled JOIN (SELECT DISTINCT run_id, branch, exploit FROM found) USING (run_id, branch)
LEFT JOIN found USING (run_id, branch, exploit, step)
ORDER BY run_id, branch, exploit, step
