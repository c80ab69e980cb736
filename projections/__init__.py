"""Data that is derived from the log and can be rebuilt from it, and the queries on that data."""
