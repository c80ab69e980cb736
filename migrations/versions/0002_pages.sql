-- Pages of facts. A row of `state_facts` has a `sort_key` if its commit gave the fact a new place in
-- the order in which facts are listed; projections/state/ordering.py says how the key is made.
-- Builds from before this revision have no keys, and are replaced by builds of a newer variant.
ALTER TABLE everwas.state_facts ADD sort_key bytea;
CREATE INDEX state_facts_in_order ON everwas.state_facts (scope, build, sort_key)
    WHERE sort_key IS NOT NULL;

-- A key holds the start of what a fact says. ANALYZE would keep samples, where no erasure reaches.
ALTER TABLE everwas.state_facts ALTER sort_key SET STATISTICS 0;
