"""Readers of the files that `import` takes."""
