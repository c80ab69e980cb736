"""A scope as a Git repository."""
