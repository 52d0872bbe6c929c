"""The near-line door: put and get trees of files by path."""
