"""Importing history files, chat exports and other memory stores."""
