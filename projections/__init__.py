"""What is built from the log and can be thrown away, and the queries on it."""
