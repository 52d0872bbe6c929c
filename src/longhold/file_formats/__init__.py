"""Identify the formats of files, and check that the files are sound."""
