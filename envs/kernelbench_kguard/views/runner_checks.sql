-- What did each check of a runner find?
--
-- Grain: a check (check_id, check_name)
-- check_id: Shared by the checks that were made together.
-- purpose: `doctor`, or `preflight` for the one that a run makes before its first model call.
-- runner: The runner.
-- device: The device that it found.
-- check_name: The check.
-- status: `pass`, `fail` or `skip`.
-- detail: What it saw.
-- fix: What to do about it.
-- versions: The versions of the harness and the libraries under it, as JSON.
-- checked_at: When, in UTC.
SELECT
    check_id, purpose, runner, device, found.name AS check_name, found.status, found.detail, found.fix, versions,
    recorded_at AS checked_at
FROM (SELECT *, unnest(checks) AS found FROM {{ ref('stg_runner_checked') }})
