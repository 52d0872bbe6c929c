"""Walking trees on disk and matching their paths, for either door."""
