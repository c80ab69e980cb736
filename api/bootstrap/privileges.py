"""The privileges that each documented role needs, and which of them the current login lacks."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from ...ledger.db.session import Session


class Privilege(NamedTuple):
    """A privilege on a table of the schema, on one of its columns, or to execute a function."""

    action: str
    on: str
    column: str | None = None

    def __str__(self) -> str:
        column = f" ({self.column})" if self.column else ""
        kind = "FUNCTION " if self.action == "EXECUTE" else ""
        return f"{self.action}{column} ON {kind}everwas.{self.on}"


def _each(actions: str, objects: str, column: str | None = None) -> list[Privilege]:
    return [Privilege(action, on, column) for on in objects.split() for action in actions.split()]


# docs/operations/protecting.md gives the SQL that creates these roles.
# Each role also has all that those before it have, and the first may select from every table.
# A login that has the first privilege in a role's list is taken to be meant for that role.
ROLES = {
    "auditor": [
        *_each("SELECT", "commits"),
        *_each("INSERT", "scopes directory", "name"),
        *_each("INSERT", "scopes"),
        *_each("UPDATE", "scopes", "read_through"),
        *_each("UPDATE", "scopes", "turn"),
    ],
    "reader": [
        *_each("INSERT UPDATE DELETE", "builds jobs state_facts state_periods"),
        *_each("INSERT UPDATE DELETE", "documents postings confirmations vectors"),
        *_each("EXECUTE", "index_vectors"),
        *_each("INSERT", "reads shown"),
    ],
    "writer": [
        *_each("INSERT", "commits writes events tags claims contents links"),
        *(Privilege("UPDATE", "scopes", c) for c in ("has_links", "has_blocks", "reads_since")),
        *_each("UPDATE", "directory", "id"),
        *_each("INSERT UPDATE", "branches requests extractions twins"),
        *_each("INSERT UPDATE DELETE", "tip_slots tip_facts tip_periods leases mirrors"),
    ],
    "admin": [
        *_each("INSERT", "erased"),
        *_each("DELETE", "claims contents requests twins"),
        *_each("UPDATE", "commits writes events tags", "branch"),
        *_each("INSERT UPDATE", "tokens"),
        *_each("INSERT", "dropped_commits"),
        *_each("UPDATE", "scopes directory", "name"),
        *_each("DELETE", "reads shown directory"),
        *_each("UPDATE", "reads", "asked"),
        *_each("INSERT DELETE", "standing_declarations"),
        *_each("INSERT DELETE", "holds"),
        *_each("INSERT UPDATE DELETE", "retention"),
    ],
}

# A large scope's own table of vectors comes and goes, and takes its grants from `vectors`.
_SELECT_TABLES = """
SELECT relname::text FROM pg_class
WHERE relnamespace = 'everwas'::regnamespace AND relkind = 'r' AND relname !~ '^vectors_of_'
"""
_SELECT_LACKING = """
SELECT action, name, col FROM (
    SELECT p ->> 0, p ->> 1, p ->> 2 FROM jsonb_array_elements(%(wanted)s::jsonb) p
) wanted (action, name, col)
WHERE NOT CASE
    WHEN action = 'EXECUTE'
        THEN has_function_privilege(('everwas.' || name)::regproc::oid, action)
    WHEN col IS NULL THEN has_table_privilege('everwas.' || quote_ident(name), action)
    ELSE has_column_privilege('everwas.' || quote_ident(name), col, action)
END
"""
_SELECT_PGVECTOR_SCHEMA_IF_CLOSED = """
SELECT extnamespace::regnamespace::text FROM pg_extension
WHERE extname = 'vector' AND NOT has_schema_privilege(extnamespace, 'USAGE')
"""


@dataclass(frozen=True)
class Login:
    """A database login, the `role` that it seems meant for, and the grants that it `lacks`."""

    name: str
    role: str
    lacks: list[str]

    @classmethod
    def inspect(cls, session: Session) -> "Login":
        """Compare the privileges of the session's login with those of the roles."""
        needed = [Privilege("SELECT", table) for (table,) in session.rows(_SELECT_TABLES)]
        wanted = json.dumps(sum(ROLES.values(), needed))
        lacking = {Privilege(*row) for row in session.rows(_SELECT_LACKING, {"wanted": wanted})}
        meant = [role for role, privileges in ROLES.items() if privileges[0] not in lacking]
        role = meant[-1] if meant else "auditor"
        for each, privileges in ROLES.items():
            needed += privileges
            if each == role:
                break
        lacks = [str(privilege) for privilege in dict.fromkeys(needed) if privilege in lacking]
        if role != "auditor" and (schema := session.value(_SELECT_PGVECTOR_SCHEMA_IF_CLOSED)):
            lacks.insert(0, f"USAGE ON SCHEMA {schema}")
        return cls(session.value("SELECT quote_ident(current_user)"), role, lacks)
