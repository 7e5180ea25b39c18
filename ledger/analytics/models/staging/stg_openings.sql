-- What each rollout was first asked.
SELECT position, rollout_id, prompt_key
FROM {{ source('openings') }}
