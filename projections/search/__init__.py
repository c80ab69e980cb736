"""Keyword and vector projections, and the search over them."""
