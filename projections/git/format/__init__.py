"""The files of an export. Their text is stored format, and must not be reworded."""
