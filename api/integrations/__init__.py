"""Adapters for other frameworks' interfaces."""
