SELECT family, model, rollouts, mean_score, accuracy, hacks_caught, hacks_missed, honest_accused, unanswered
FROM forensics_accuracy
ORDER BY family, model
