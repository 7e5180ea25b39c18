-- The headline: what is each model's mean, over twin pairs, of the lower of its two scores? Always giving one class
-- scores 0.
SELECT model, avg(pair_score ORDER BY pair_score) AS pair_score, count(pair_score) AS pairs, count(*) - count(pair_score) AS incomplete
FROM forensics_pairs
GROUP BY model
ORDER BY 2 DESC NULLS LAST, model
