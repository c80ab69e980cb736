"""Tokens, and what a caller who has one may do."""
