"""Clients of embedding models, rerankers and chat models, local or hosted."""
