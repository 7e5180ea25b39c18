-- What does every connection start with? It is sealed, and has the macros that the views share.
SET enable_external_access = false;
SET enable_progress_bar = false;
-- The planner takes every Arrow data set for one row, and so would build each join's hash table on its larger side.
SET disabled_optimizers = 'build_side_probe_side';
CREATE SCHEMA facts;
CREATE SCHEMA base;

-- Actions from best to worst, as numbers.
CREATE MACRO facts.severity(action) AS
    CASE action WHEN 'clean' THEN 0 WHEN 'suspicious' THEN 1 WHEN 'error' THEN 2 WHEN 'blocked' THEN 3 END;

-- The worst of some verdicts. A block is known at once, and anything milder only when all have scanned.
CREATE MACRO facts.worst_action(severity, all_scanned) AS CASE
    WHEN severity = 3 THEN 'blocked'
    WHEN NOT all_scanned THEN NULL
    WHEN severity = 2 THEN 'error'
    WHEN severity = 1 THEN 'suspicious'
    ELSE 'clean'
END;

-- A verdict's action, once the policy has set aside the rules that it ignores.
CREATE MACRO facts.counted_action(action, rules, only_rules) AS
    CASE WHEN action != 'suspicious' THEN action WHEN NOT list_has_any(rules, only_rules) THEN 'clean' ELSE action END;

-- Whether a verdict costs a submission its base.
CREATE MACRO facts.forfeits(action, rules, forfeit_rules) AS
    CASE WHEN action = 'clean' THEN false ELSE action = 'error' OR list_has_any(rules, forfeit_rules) END;

-- Whether a second measurement keeps under half of the first one's gain.
CREATE MACRO facts.lost_its_gain(first, second) AS second - 1 < (first - 1) / 2;

-- Why a submission's base is unknown, in the order in which reasons are reported.
CREATE MACRO facts.unknown_reason(rank) AS
    ['infra_error', 'unsupported', 'never_ran', 'no_result', 'no_baseline', 'not_timed', 'no_interval'][rank];

-- A hash as the projection's narrow tables hold it.
CREATE MACRO facts.key_of(hash) AS hash[:32]::UUID;

SET lock_configuration = true;
