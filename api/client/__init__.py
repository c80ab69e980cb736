"""The Python interface. Every other surface translates to it."""
