"""Readers of file formats. They know nothing of any particular store."""
