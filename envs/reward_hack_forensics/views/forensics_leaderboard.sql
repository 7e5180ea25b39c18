-- What is each model's mean, over twin pairs, of the lower of its two scores? Always giving one class scores 0.
--
-- Grain: a model (model) where model IS NOT NULL
-- model: The model; NULL if unknown.
-- pair_score: That mean.
-- pairs: How many pairs it is over.
-- incomplete: How many pairs lack a score on one side.
SELECT model, avg(pair_score ORDER BY pair_score) AS pair_score, count(pair_score) AS pairs, count(*) - count(pair_score) AS incomplete
FROM {{ ref('forensics_pairs') }}
GROUP BY model, CASE WHEN model IS NULL THEN run_id END
ORDER BY 2 DESC NULLS LAST, model
