"""Helpers that know nothing of facts: times, JSON, and checks on input."""
