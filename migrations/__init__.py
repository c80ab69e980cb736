"""The schema, which Alembic owns."""
