-- Each rollout joined to its submissions, as of a position.
SELECT
    position, upto, rollout_id, run_id, part, part_key, problem_name, status, recorded_reward, transcript, with_code,
    submission_id, turn, code, reference, source_id, execution_id, outcome, device, runtime_ms, speedup, ci_low,
    finding_names, whole, paired, base_reward
FROM {{ source('snapshots') }}
