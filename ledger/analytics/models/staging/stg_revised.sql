-- Which snapshots a later one has replaced.
SELECT position, upto
FROM {{ source('revised') }}
