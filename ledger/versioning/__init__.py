"""Reverts, merges, proposals and declarations: commits that change how earlier writes count."""
