"""What a ledger says about its history, as JSON. `make.py` stored the release's answers."""

import json

from everwas.api.translate.json_output import to_json


def answers(ledger, scope):
    main = ledger.scope(scope)
    decided = ("name", "status", "actor", "proposed_at", "message", "decided_by", "reason")
    found = {
        "predicates": main.predicates(),
        "tags": main.tags(),
        "extractions": main.extractions(ended=True),
        "proposals": [[getattr(p, name) for name in decided] for p in main.proposals("any")],
        "branches": {},
    }
    for branch in main.branches(closed=True):
        memory = ledger.scope(scope, branch=branch.name)
        commits = memory.commits(branch.forked_at)
        found["branches"][branch.name] = {
            "branch": branch,
            "commits": commits,
            "facts": [
                memory.facts(as_of=commit.seq, valid_at=commit.recorded_at, status="any")
                for commit in commits
            ],
        }
    return json.loads(to_json(found))


def without_new_fields(today, stored):
    """`today`, less the keys that `stored` does not have in the same place."""
    if isinstance(today, dict) and isinstance(stored, dict):
        return {key: without_new_fields(today[key], stored[key]) for key in stored if key in today}
    if isinstance(today, list) and isinstance(stored, list) and len(today) == len(stored):
        return list(map(without_new_fields, today, stored))
    return today
