-- With what did each part of each run start? One that was recorded live outranks its import, and a repair what it repairs.
FROM {{ ref('stg_run_started') }}
QUALIFY row_number() OVER (PARTITION BY part_key ORDER BY source = 'live' DESC, revision DESC NULLS LAST, position) = 1
