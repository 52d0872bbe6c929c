"""Near-line storage: put, get and compare trees of files by path."""
