"""The rules: pure functions from writes to periods and events."""
