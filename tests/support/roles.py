"""The database roles of the manual, made from its own SQL."""

import re
import uuid
from contextlib import contextmanager

from helpers import ROOT
from psycopg.conninfo import make_conninfo

ROLES = ["auditor", "reader", "writer", "admin"]


@contextmanager
def roles(url, sql):
    """Roles belong to the whole server, so these have names of their own."""
    [grants] = re.findall(
        r"```sql\n(.*?)```", (ROOT / "docs/operations/protecting.md").read_text(), re.S
    )
    prefix = f"r{uuid.uuid4().hex}_"
    if sql.execute("SELECT FROM everwas.alembic_version WHERE version_num = '0001'").rowcount:
        grants = re.sub(r"-- Since format 2.*", "", grants, flags=re.S)
    sql.execute(grants.replace("everwas_", prefix))
    for role in ROLES:
        sql.execute(f"ALTER ROLE {prefix}{role} LOGIN PASSWORD '{prefix}'")
    yield {role: make_conninfo(url, user=prefix + role, password=prefix) for role in ROLES}
    names = ", ".join(prefix + role for role in ROLES)
    sql.execute(f"DROP OWNED BY {names}; DROP ROLE {names}")
