"""The files of an export. These are stored format, and must not be reworded."""
