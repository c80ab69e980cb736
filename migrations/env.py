"""Alembic's entry point. `schema.upgrade` passes in the connection and owns the transaction."""

from alembic import context

# Alembic runs this file outside the package, so the import cannot be relative.
from everwas.ledger.db.tables import metadata  # pyright: ignore[reportMissingImports]

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table_schema=metadata.schema,
)
context.run_migrations()
