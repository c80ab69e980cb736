"""Connections to Postgres, sessions on them, and the declared schema."""
