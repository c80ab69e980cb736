"""The queries that only the web view needs."""
