-- Which subjects, of any kind, hold a text that was redacted?
WITH erased AS (FROM {{ ref('erased_subjects') }})
SELECT DISTINCT subject FROM {{ ref('subjects') }}
WHERE facts.key_of(about) IN (FROM erased) OR facts.key_of(beside) IN (FROM erased)
