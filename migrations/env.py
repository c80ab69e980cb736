"""Alembic's entry point. `schema.upgrade` passes in the connection and owns the transaction."""

from alembic import context

from everwas.ledger.db.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table_schema=metadata.schema,
)
context.run_migrations()
