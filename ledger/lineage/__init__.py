"""Lineage: what each run was shown, what each write rests on, and what falls with a fact."""
