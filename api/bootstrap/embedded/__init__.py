"""The private Postgres server that is used when no URL is given."""
