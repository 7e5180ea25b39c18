-- On which row of the leaderboard does each rollout stand? One that never reached a device, because it was blocked
-- or held no code, is counted on the device that its part of the run used most.
WITH usual AS (
    SELECT part_key, first(device ORDER BY uses DESC, device) AS device
    FROM (SELECT part_key, device, count(*) AS uses FROM current_snapshots WHERE device IS NOT NULL GROUP BY ALL)
    GROUP BY part_key
), places AS (
    SELECT l.run_id, l.part, l.env, l.model, u.device FROM part_lenses l LEFT JOIN usual u USING (part_key)
)
SELECT p.env, p.model, coalesce(w.device, p.device) AS device, w.* EXCLUDE (device)
FROM reward_details w JOIN places p ON p.run_id = w.run_id AND p.part IS NOT DISTINCT FROM w.part
