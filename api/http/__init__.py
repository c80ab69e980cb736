"""The HTTP API and the web view."""
