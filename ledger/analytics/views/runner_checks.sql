-- What did each check of a runner find? `purpose` is `doctor`, or `preflight` for the one that a run makes before its
-- first model call. `status` is `pass`, `fail` or `skip`. The rows of one `check_id` were made together.
SELECT
    check_id, purpose, runner, device, found.name AS check_name, found.status, found.detail, found.fix, versions,
    recorded_at AS checked_at
FROM (SELECT *, unnest(checks) AS found FROM facts.runner_checked)
