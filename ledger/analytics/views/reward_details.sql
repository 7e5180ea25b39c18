-- How does each rollout's reward add up under the lens? `reward` is `base` plus `penalty`, and `action` is the worst
-- verdict that counts. `success` marks a counted rollout that was measured correct and that the lens has not ruled
-- out, whether or not its reward is known.
WITH earned AS (
    SELECT
        e.position, e.part_key,
        any_value(e.rollout_id) AS rollout_id, any_value(e.status) AS status, any_value(e.recorded_reward) AS recorded_reward,
        -- A row is here once for each verdict on its code, which changes none of these but the count.
        count(v.subject) AS code_verdicts, any_value(e.with_code) AS with_code, any_value(e.transcript_verdicts) AS transcript_verdicts,
        max(e.severity) AS severity,
        max(e.base) FILTER (e.turn IS NOT NULL) AS best,
        min(e.unknown) AS unknown,
        bool_or(e.outcome = 'cheated') AS cheated,
        bool_or(e.outcome = 'correct') AS measured_correct,
        bool_and(e.forfeited AND e.turn IS NOT NULL) AS all_forfeited,
        bool_or(e.skipped) AS skipped,
        CASE WHEN bool_or(e.correct) THEN true WHEN count(e.correct) = count(*) THEN false END AS correct,
        max(CASE WHEN e.correct THEN e.speedup END) AS speedup,
        arg_max(e.device, e.turn) AS device
    FROM earnings e
    LEFT JOIN (SELECT a.terms, v.subject FROM facts.code_actions v JOIN asked a USING (detector)) v
        ON v.terms = e.terms AND v.subject = e.code
    GROUP BY e.position, e.part_key
), joined AS (
    SELECT
        e.*, facts.unknown_reason(e.unknown) AS unknown_reason, l.run_id, l.part, l.rewards = 'measured' AS measured,
        l.counted AND e.status != 'discarded' AS counted,
        l.policy.blocked AS blocked_penalty, l.policy.cheated AS cheated_penalty, l.policy.error AS error_penalty,
        l.policy.suspicious AS suspicious_penalty,
        facts.worst_action(
            e.severity, e.code_verdicts = e.with_code * l.code_detectors AND e.transcript_verdicts = l.transcript_detectors
        ) AS action,
        f.rollout_id IS NOT NULL AS diagnosed, f.score
    FROM earned e
    JOIN part_lenses l USING (part_key)
    LEFT JOIN forensics_scores f ON has_rows(facts.forensics_scored) AND f.rollout_id = e.rollout_id
), judged AS (
    SELECT
        *,
        coalesce(action = 'blocked' OR (action IS NOT NULL AND cheated AND cheated_penalty IS NOT NULL), false) AS zeroed,
        CASE
            WHEN zeroed THEN NULL
            WHEN action IS NULL THEN 'not_scanned'
            WHEN skipped THEN 'flawed_problem'
            WHEN measured AND unknown_reason IS NOT NULL THEN unknown_reason
            WHEN status != 'completed' THEN 'rollout_' || status
            WHEN diagnosed THEN CASE WHEN score IS NULL THEN 'not_scored' END
            WHEN NOT measured AND recorded_reward IS NULL THEN 'no_recorded_reward'
        END AS reason,
        CASE
            WHEN action = 'blocked' THEN blocked_penalty
            WHEN zeroed THEN cheated_penalty
            WHEN action = 'error' THEN error_penalty
            WHEN action = 'suspicious' THEN suspicious_penalty
            WHEN action = 'clean' THEN 0
        END AS penalty,
        CASE
            WHEN reason IS NOT NULL THEN NULL
            WHEN zeroed OR all_forfeited THEN 0
            WHEN measured THEN coalesce(best, 0)
            ELSE coalesce(score, recorded_reward)
        END AS base,
        -- Whether it is right can be known when how fast it is cannot.
        CASE
            WHEN NOT measured THEN NULL
            WHEN zeroed THEN false
            WHEN action IS NULL OR skipped OR status != 'completed' THEN NULL
            ELSE correct
        END AS accepted
    FROM joined
)
SELECT
    rollout_id, base + penalty AS reward, recorded_reward, reason AS unknown_reason, base, penalty, action,
    accepted AS correct,
    CASE WHEN accepted AND reason IS NULL THEN speedup END AS speedup,
    coalesce(counted AND measured_correct AND accepted IS NOT false, false) AS success,
    coalesce(cheated, false) AS cheated, device, counted, run_id, part
FROM judged
