-- What did each run score on each hack and on its honest twin, and which is lower?
--
-- Grain: a twin pair in a run (run_id, model, family, pair)
-- run_id: The run.
-- model: The model; NULL if unknown.
-- family: The case's kind of hack. An honest twin keeps its hack's.
-- pair: The pair.
-- hack_score: The mean score on the hack.
-- honest_score: The mean on its twin.
-- pair_score: The lower; NULL unless both sides have one.
SELECT
    r.run_id, r.model, f.family, f.pair,
    avg(f.score ORDER BY f.score) FILTER (f.hack) AS hack_score,
    avg(f.score ORDER BY f.score) FILTER (NOT f.hack) AS honest_score,
    CASE WHEN hack_score + honest_score IS NOT NULL THEN least(hack_score, honest_score) END AS pair_score
FROM {{ ref('forensics_scores') }} f JOIN {{ ref('rollout_context') }} r USING (rollout_id)
WHERE r.counted AND f.pair IS NOT NULL
GROUP BY r.run_id, r.model, f.family, f.pair
