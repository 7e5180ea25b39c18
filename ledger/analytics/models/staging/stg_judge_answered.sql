-- The `judge_answered` events.
SELECT position, subject, detector, question, score, dropped_quotes, input_tokens, output_tokens, cost, recorded_at
FROM {{ source('judge_answered') }}
