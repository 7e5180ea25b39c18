-- Which parts does each run have, and through which detectors and policy is each seen? The lens's where it names them,
-- and else the part's own. A run has several parts when it mixes environments or agents.
SELECT run_id, part, env, model, kind, rewards, detectors, policy FROM part_lenses
