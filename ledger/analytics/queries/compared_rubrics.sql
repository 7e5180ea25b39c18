-- In what do the rubrics of two runs show signs of differing? The surest come first.
SELECT a.trait, a.value AS first, b.value AS second
FROM (FROM {{ ref('rubric_traits') }} JOIN (SELECT part_key, part FROM {{ ref('parts') }}) USING (part_key)) a
JOIN (FROM {{ ref('rubric_traits') }} JOIN (SELECT part_key, part FROM {{ ref('parts') }}) USING (part_key)) b
    ON a.trait = b.trait AND (a.part = b.part OR a.part IS NULL OR b.part IS NULL)
WHERE a.run_id = $first AND b.run_id = $second AND a.value != b.value
ORDER BY a.strength, a.trait, first, second
