-- The `verdict_recorded` events, without the errors that a retry has replaced.
SELECT
    position, subject, detector, detector_hash, action, rules, error, matches, retry, nothing_to_read, score,
    explanation, quotes, input_tokens, output_tokens, cost
FROM {{ source('verdict_recorded') }} v
{% if has_rows('retries') %}
ANTI JOIN {{ source('retries') }} r
    ON r.subject = facts.key_of(v.subject) AND r.detector = v.detector.key AND r.position > v.position
{% endif %}
