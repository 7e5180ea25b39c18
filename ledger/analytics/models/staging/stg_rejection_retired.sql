-- Which rejected lines did a later import find whole?
SELECT position, rejection
FROM {{ source('rejection_retired') }}
