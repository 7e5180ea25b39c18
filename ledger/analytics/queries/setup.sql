-- What does every connection start with? It is sealed.
SET enable_external_access = false;
SET enable_progress_bar = false;
-- The planner takes every Arrow data set for one row, and so would build each join's hash table on its larger side.
-- Pulling up projections takes as long as all the other optimizers together, and our queries gain nothing by it.
SET disabled_optimizers = 'build_side_probe_side,projection_pullup';
SET allocator_flush_threshold = '16MB';
SET allocator_bulk_deallocation_flush_threshold = '16MB';
SET lock_configuration = true;
