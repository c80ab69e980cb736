"""What the registry of projections knows of a mirror, without the code that writes one."""

MIRROR = "mirror"
# Counts the commits, branches and tags in the scope of the mirror row `m`. The count can serve as a
# checkpoint because it only grows: nothing is deleted, and a divergence adds a branch.
ACTIVITY = """(
    (SELECT sum(head - forked_at + sign(branch))::bigint FROM everwas.branches
     WHERE scope = m.scope)
    + (SELECT count(*) FROM everwas.tags WHERE scope = m.scope))"""
