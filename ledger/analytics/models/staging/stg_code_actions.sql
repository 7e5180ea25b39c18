-- The standing verdicts on code, with narrow keys.
SELECT position, subject, detector, action, rules, nothing_to_read
FROM {{ source('code_actions') }} v
{% if has_rows('retries') %}
ANTI JOIN {{ source('retries') }} r ON r.subject = v.subject AND r.detector = v.detector AND r.position > v.position
{% endif %}
