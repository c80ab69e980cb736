-- mem0 asks for a memory by its id alone, without saying whose it is. So this index, unlike the
-- others, does not start with the scope. It has only the claims whose subject is "mem0 memory", and
-- costs other writes nothing.
CREATE INDEX claims_by_mem0_id ON everwas.claims (predicate_key, scope)
    WHERE subject_key = '4a87f567-8625-5c93-8768-d867ebe1f65d';
