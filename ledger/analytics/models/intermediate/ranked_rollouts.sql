-- On which row of the leaderboard does each rollout stand? One that never reached a device, because it was blocked
-- or held no code, is counted on the device that its part of the run used most.
WITH usual AS (
    SELECT part_key, first(device ORDER BY uses DESC, device) AS device
    FROM (SELECT part_key, device, count(*) AS uses FROM {{ ref('current_snapshots') }} WHERE device IS NOT NULL GROUP BY ALL)
    GROUP BY part_key
), places AS (
    SELECT part_key, l.env, l.model, l.unnamed_run, u.device FROM {{ ref('part_lenses') }} l LEFT JOIN usual u USING (part_key)
)
SELECT p.env, p.model, coalesce(w.device, p.device) AS device, w.* EXCLUDE (device), p.unnamed_run
FROM {{ ref('rollout_rewards') }} w JOIN places p USING (part_key)
