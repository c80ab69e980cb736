"""The log, its content, the writer's tip and the projections."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for part in ("0001_tables.sql", "0001_functions.sql", "0001_remember.sql"):
        script = Path(__file__).with_name(part).read_text(encoding="utf-8")
        op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
