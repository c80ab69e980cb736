"""One importer for each other memory store."""
