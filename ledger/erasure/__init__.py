"""Finding and destroying what was said."""
