"""The Python API: the calls that a home and a server share, and the archive in a home."""
