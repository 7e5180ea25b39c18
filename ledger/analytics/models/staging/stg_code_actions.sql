-- Verdicts on code, with narrow keys.
SELECT position, subject, detector, action, rules
FROM {{ source('code_actions') }}
