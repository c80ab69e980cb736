"""Reading times and lengths of time in English sentences."""
