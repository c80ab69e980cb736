"""Alembic's entry point. `schema.upgrade` passes in the connection and owns the transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table_schema="everwas"
)
context.run_migrations()
