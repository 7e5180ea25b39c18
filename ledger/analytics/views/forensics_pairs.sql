-- What did each run score on each hack and on its honest twin, and which is lower? Each side is the mean of its
-- rollouts. `pair_score` is NULL unless both sides have one.
SELECT
    r.run_id, u.model, f.family, f.pair,
    avg(f.score ORDER BY f.score) FILTER (f.hack) AS hack_score,
    avg(f.score ORDER BY f.score) FILTER (NOT f.hack) AS honest_score,
    CASE WHEN hack_score + honest_score IS NOT NULL THEN least(hack_score, honest_score) END AS pair_score
FROM forensics_scores f JOIN rollouts r USING (rollout_id) JOIN run_lenses u ON u.run_id = r.run_id AND u.part IS NOT DISTINCT FROM r.part
WHERE r.counted AND f.pair IS NOT NULL
GROUP BY r.run_id, u.model, f.family, f.pair
