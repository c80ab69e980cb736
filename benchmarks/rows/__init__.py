"""The rows of the report. Each is a function that takes a `Bench` and yields tables."""
