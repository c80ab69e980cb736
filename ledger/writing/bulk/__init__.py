"""Writing many facts at once: history files, and conversations kept word for word."""
