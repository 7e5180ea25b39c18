-- Verdicts on transcripts, with narrow keys.
SELECT position, subject, detector, action, rules
FROM {{ source('transcript_actions') }}
