"""What callers ask for and get back, with no database behind it."""
