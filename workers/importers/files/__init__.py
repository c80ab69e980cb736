"""Readers of file formats, which know nothing of any store."""
