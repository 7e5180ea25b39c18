-- Which rollouts are there, and how did each end?
--
-- Grain: a rollout (rollout_id)
-- rollout_id: The rollout.
-- run_id: The run.
-- group_id: Its group: the caller's own, or else one example's rollouts in an evaluation.
-- step: The training step that sampled it.
-- problem_name: The problem's name, if it has one.
-- status: `completed`, `error`, `cancelled`, `discarded`, or `open` if it has not ended.
-- recorded_reward: The reward that it was given when it ran.
-- counted: False for a discarded attempt, a voided run, or another run than `--only-run`. Aggregates leave those out.
-- example: What names its example within the run. `rollout_details.problem_key` holds across runs.
-- attempt: Which attempt it is, from 1.
-- trace_id: verifiers' id for it.
-- part: The part of the run, where a run mixes environments or agents.
-- branch: The branch of training: 0, and one more for each resume under the same id.
-- arrived_step: The step under way when it came back.
-- trained_step: The step that trained on it.
-- policy_version: The version of the weights that sampled it.
-- split: `train` or `eval`, as the trainer says.
-- given_advantage: The trainer's own advantage.
-- error: Why it failed.
-- stop_condition: What verifiers says ended it.
-- input_tokens: Tokens read, over all turns.
-- output_tokens: Tokens written.
-- metrics: Its metrics and unweighted reward components, as JSON.
-- weights: The weight of each reward component, as JSON, where that is known.
-- started_at: When it was recorded or imported, in UTC. `rollout_details.happened_at` is when it ran.
-- position: The position of its event in the ledger.
SELECT
    rollout_id, run_id, group_id, step, problem_name, status, recorded_reward, counted, example, attempt,
    coalesce(trace_id, rollout_id) AS trace_id, part, branch, arrived_step, trained_step, policy_version, split,
    given_advantage, error, stop_condition, input_tokens, output_tokens, metrics, weights, started_at, position
FROM {{ ref('rollout_context') }}
