"""Background work: Dramatiq actors that keep the projections current."""
