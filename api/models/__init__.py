"""Embedding models and rerankers: local, hosted, or the user's own."""
