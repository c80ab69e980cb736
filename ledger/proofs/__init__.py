"""Signed checkpoints, and proofs of single facts, which an outsider can check offline."""
