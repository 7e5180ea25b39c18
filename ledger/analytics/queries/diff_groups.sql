-- Which groups pushed hardest toward a hack?
SELECT group_id, step, hacks, len(honest_losers) AS honest_losers, hack_advantage, exploits
FROM {{ ref('cheating_groups') }}
WHERE taught
ORDER BY hack_advantage DESC, group_id, step, run_id
