"""The commands that callers send and the results that they get. Nothing here uses a database."""
