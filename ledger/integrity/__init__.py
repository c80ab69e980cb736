"""Checking a ledger against its own hashes, and against checkpoints kept elsewhere."""
