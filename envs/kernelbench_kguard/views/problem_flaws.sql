-- Which problems can be passed without solving them, or cannot be checked exactly? From each one's latest audit.
--
-- Grain: a flaw of a problem (reference_hash, flaw)
-- problem_name: The problem's name, if it has one.
-- reference_hash: The hash of the problem's source.
-- flaw: Its name.
-- detail: What it means.
-- harness: The version of the harness that found it.
SELECT problem_name, reference AS reference_hash, found.name AS flaw, found.detail, harness
FROM (SELECT problem_name, reference, harness, unnest(flaws) AS found FROM {{ ref('latest_audits') }})
